// What a __ubuf__ variable becomes. The type of the closure tells one declaration from another.
#ifndef HCCLANG_ASC_VARIABLES_H
#define HCCLANG_ASC_VARIABLES_H

namespace hcclang {

template <typename Declaration>
inline char declared;

template <typename T, typename Declaration>
HCCLANG_INLINE T &StaticUb(Declaration)
{
    return *static_cast<T *>(HcclangAivVariable(HcclangAivHere(), &declared<Declaration>, sizeof(T)));
}

// All extern arrays are the one buffer whose size the launch gives.
template <typename T, typename Declaration>
HCCLANG_INLINE T &DynamicUb(Declaration)
{
    const uint64_t bytes = HcclangAivCurrent()->dynamicUbBytes;
    Require(bytes != 0, "declares an extern array in UB, and its launch gives no bytes for it");
    return *static_cast<T *>(HcclangAivVariable(HcclangAivHere(), &declared<void>, bytes));
}

} // namespace hcclang

#endif
