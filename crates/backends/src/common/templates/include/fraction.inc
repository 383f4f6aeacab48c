// Where, in bytes, fraction units / grain of so many bytes starts.
{{ qualifier }}inline uint64_t FractionStart(uint64_t units, uint64_t grain, uint64_t bytes)
{
    using Wide = {{ wide | default("unsigned __int128") }};
    const Wide step = Wide(grain) * ALIGNMENT;
    return {{ least | default("std::min") }}(bytes, static_cast<uint64_t>((Wide(units) * bytes + step - 1) / step) * ALIGNMENT);
}
