// The part of AscendC that communication kernels use, for the toolkit's ccec.
#ifndef HCCLANG_ASC_KERNEL_OPERATOR_H
#define HCCLANG_ASC_KERNEL_OPERATOR_H

#pragma GCC system_header

#ifndef HCCLANG_ASC_PRELUDE_H
#error "compile AscendC with the toolkit's ccec, in tools/ccec_compiler/bin"
#endif

#include <basic_api/kernel_operator_block_sync_intf.h>
#include <basic_api/kernel_operator_cache_intf.h>
#include <basic_api/kernel_operator_data_copy_intf.h>
#include <basic_api/kernel_operator_dump_tensor_intf.h>
#include <basic_api/kernel_operator_set_atomic_intf.h>
#include <basic_api/kernel_operator_sys_var_intf.h>
#include <basic_api/kernel_operator_vec_binary_intf.h>
#include <basic_api/kernel_operator_vec_duplicate_intf.h>
#include <basic_api/kernel_operator_vec_vconv_intf.h>
#include <basic_api/kernel_tensor.h>
#include <basic_api/kernel_tpipe.h>

#endif
