#include "rules.h"

int Close(ThreadHandle stream, uint32_t timeout)
{
    return HcommThreadNotifyWaitOnThread(stream, 0, timeout);
}
