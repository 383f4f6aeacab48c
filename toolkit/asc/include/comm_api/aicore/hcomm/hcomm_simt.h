// The earlier name of asccomm/asccomm_simt.h.
#ifndef HCCLANG_ASC_HCOMM_SIMT_H
#define HCCLANG_ASC_HCOMM_SIMT_H

#include "../asccomm/asccomm_simt.h"
#include "hcomm_common.h"

namespace AscendC::simt {

using asc::simt::LocalBufferAddr;
using asc::simt::RemoteBufferAddr;

template <CommProtocol protocol = COMM_PROTOCOL_UB_CTP>
class Hcomm : public asc::simt::asccomm<protocol> {};

} // namespace AscendC::simt

#endif
