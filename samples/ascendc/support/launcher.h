// Makes a sample its own launcher:
//
//   PROGRAM tcp://ip:port NRANKS [MODE]                one process for each rank, on device = rank
//   PROGRAM tcp://ip:port NRANKS RANK DEVICE [MODE]    one rank
#pragma once

#include "rank.h"

struct Sample {
    const char *name;
    // Returns the detail of the rank's PASS line, or nothing for no line. It throws to fail.
    std::string (*run)(Rank &rank, size_t mode);
    // The first is the default.
    std::vector<const char *> modes = {};
};

constexpr uint32_t MAX_RANKS = 16;

// Returns the exit status: 0 only if every rank has passed.
int Launch(int argc, char **argv, const Sample &sample);
