// The base class turns an exception into a cause for the log.
#include <stdexcept>

#include <hcclang/plugin.hpp>

struct InScore : hcclang::Algorithm {
    static int Score(const hcclang::Context &) { throw std::runtime_error("no score"); }
    int Describe(const hcclang::Context &, hcclang::Builder &) override { return HCCLANG_DONE; }
};

struct InExecutor : hcclang::RecordedAlgorithm {
    static int Score(const hcclang::Context &) { return 1; }
    int Orchestrate(const hcclang::Context &, const hcclang::Launch &) override { throw std::runtime_error("no plan"); }
};

HCCLANG_PLUGIN(registry)
{
    registry.Add<InScore>("InScore", HCCLANG_ALL_REDUCE);
    registry.Add<InExecutor>("InExecutor", HCCLANG_ALL_REDUCE);
}
