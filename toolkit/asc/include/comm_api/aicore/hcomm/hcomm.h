// The earlier name of asccomm/asccomm.h.
#ifndef HCCLANG_ASC_HCOMM_H
#define HCCLANG_ASC_HCOMM_H

#include "../asccomm/asccomm.h"
#include "hcomm_common.h"

namespace AscendC {

template <CommProtocol protocol = COMM_PROTOCOL_UB_CTP>
class Hcomm : public asc::asccomm<protocol> {};

} // namespace AscendC

#endif
