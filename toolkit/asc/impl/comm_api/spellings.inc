// Includes the methods in HCCLANG_METHODS once for each spelling that asc-comm has had. A method is
// named HCCLANG_NAME(write_nbi, WriteNbi), which also gives asccomm_write_nbi.
#define HCCLANG_NAME(plain, old) plain
#include HCCLANG_METHODS
#undef HCCLANG_NAME

#define HCCLANG_NAME(plain, old) asccomm_##plain
#include HCCLANG_METHODS
#undef HCCLANG_NAME

#define HCCLANG_NAME(plain, old) old
#include HCCLANG_METHODS
#undef HCCLANG_NAME

#undef HCCLANG_METHODS
