#include "tensors.h"

extern "C" __global__ __vector__ void IncrementUnsynced(__gm__ int32_t *numbers)
{
    Increment(numbers, false);
}

__global__ __vector__ void Elsewhere(__gm__ int32_t *numbers, int32_t value)
{
    *numbers = value;
}
