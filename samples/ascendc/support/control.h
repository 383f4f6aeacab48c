// The hosts' connections: a star of TCP sockets around rank 0. Every wait times out after 60 s.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

struct Endpoint {
    std::string host, port;

    // Takes tcp://host:port or tcp://[IPv6]:port.
    explicit Endpoint(const std::string &text);
};

class Control {
public:
    Control(const Endpoint &endpoint, uint32_t rank, uint32_t ranks);
    Control(const Control &) = delete;
    ~Control();

    // Returns every rank's value, by rank. So no rank returns before all have called it.
    template <typename T>
    std::vector<T> Allgather(const T &own)
    {
        std::vector<T> all(ranks, own);
        Exchange(reinterpret_cast<char *>(all.data()), sizeof own);
        return all;
    }

private:
    void Exchange(char *all, size_t size);

    const uint32_t ranks;
    // On rank 0, by rank. On the others, only the one to rank 0.
    std::vector<int> sockets;
};
