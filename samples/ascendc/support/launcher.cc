#include "launcher.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <optional>
#include <stdexcept>

namespace {

struct Job {
    const Sample &sample;
    Endpoint endpoint;
    uint32_t ranks;
    size_t mode = 0;

    std::string Title(const char *beforeMode) const
    {
        return sample.name + (sample.modes.empty() ? "" : beforeMode + std::string(sample.modes[mode]));
    }
};

uint32_t Number(const std::string &text, const std::string &name, uint32_t least, uint32_t most)
{
    for (uint32_t number = least; number <= most; number++) {
        if (text == std::to_string(number)) {
            return number;
        }
    }
    throw std::invalid_argument(name + " must be from " + std::to_string(least) + " to " + std::to_string(most));
}

int RunRank(const Job &job, uint32_t id, uint32_t device)
{
    std::optional<Control> control;
    try {
        control.emplace(job.endpoint, id, job.ranks);
        Rank rank(*control, id, job.ranks, device);
        const std::string detail = job.sample.run(rank, job.mode);
        rank.Finish();
        if (!detail.empty()) {
            std::printf("[rank %u] %s | %s | PASS\n", id, job.Title(" ").c_str(), detail.c_str());
        }
        return 0;
    } catch (const std::exception &error) {
        if (control) {
            std::printf("[rank %u] %s | %s | FAIL\n", id, job.Title(" ").c_str(), error.what());
        } else {
            std::printf("[rank %u] control channel setup failed: %s\n", id, error.what());
        }
        return control ? 2 : 3;
    }
}

int RunAll(const Job &job)
{
    sigset_t awaited, before;
    sigemptyset(&awaited);
    for (const int signal : {SIGCHLD, SIGINT, SIGTERM}) {
        sigaddset(&awaited, signal);
    }
    sigprocmask(SIG_BLOCK, &awaited, &before);
    std::vector<pid_t> running;
    const pid_t launcher = getpid();
    for (uint32_t id = 0; id < job.ranks; id++) {
        const pid_t child = fork();
        if (child == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            sigprocmask(SIG_SETMASK, &before, nullptr);
            _exit(getppid() == launcher ? RunRank(job, id, id) : 1);
        } else if (child < 0) {
            std::perror("fork");
            return 1;
        }
        running.push_back(child);
    }
    bool hasPassed = true, isInterrupted = false, mustStop = false;
    for (int signal, status; !running.empty() && sigwait(&awaited, &signal) == 0;) {
        isInterrupted |= signal != SIGCHLD;
        for (pid_t child; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
            running.erase(std::remove(running.begin(), running.end(), child), running.end());
            hasPassed &= status == 0;
            // The others would wait for a rank that has not joined.
            mustStop |= WIFEXITED(status) && WEXITSTATUS(status) == 3;
        }
        for (const pid_t child : isInterrupted || mustStop ? running : std::vector<pid_t>()) {
            kill(child, SIGKILL);
        }
    }
    const char *outcome = isInterrupted ? "INTERRUPTED" : hasPassed ? "PASS" : "FAIL";
    std::printf("RESULT | Example=%s | Status=%s\n", job.Title(" Mode=").c_str(), outcome);
    return isInterrupted || !hasPassed;
}

} // namespace

int Launch(int argc, char **argv, const Sample &sample)
{
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    try {
        const bool hasMode = argc % 2 == 0;
        if (argc < 3 || argc > 6 || (hasMode && sample.modes.empty())) {
            throw std::invalid_argument("wrong number of arguments");
        }
        Job job{sample, Endpoint(argv[1]), Number(argv[2], "NRANKS", 2, MAX_RANKS)};
        if (hasMode) {
            const std::string mode = argv[argc - 1];
            job.mode = std::find(sample.modes.begin(), sample.modes.end(), mode) - sample.modes.begin();
            if (job.mode == sample.modes.size()) {
                throw std::invalid_argument("unknown mode " + mode);
            }
        }
        if (argc < 5) {
            return RunAll(job);
        }
        return RunRank(job, Number(argv[3], "RANK", 0, job.ranks - 1), Number(argv[4], "DEVICE", 0, 63));
    } catch (const std::invalid_argument &error) {
        std::string modes;
        for (const char *mode : sample.modes) {
            modes += (modes.empty() ? " [" : "|") + std::string(mode);
        }
        std::fprintf(stderr, "error: %s\nusage: %s tcp://ip:port NRANKS [RANK DEVICE]%s%s\n", error.what(), argv[0],
            modes.c_str(), modes.empty() ? "" : "]");
        return 1;
    }
}
