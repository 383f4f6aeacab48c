// Enqueues the kernel on the stream, between the two notifies that tie it to the operator's first thread.
HcclResult {{ launcher }}(OpParam &param, aclrtStream stream, size_t paramBytes)
{
    thread_local aclrtBinHandle binary = nullptr;
    if (binary == nullptr) {
        const char *home = std::getenv("ASCEND_HOME_PATH");
        if (home == nullptr) {
            HCCL_ERROR("ASCEND_HOME_PATH is not set");
            return HCCL_E_NOT_FOUND;
        }
        const std::string descriptor = std::string(home) + "/opp/vendors/cust/aicpu/config/aicpu_kernel.json";
        aclrtBinaryLoadOption mode{};
        mode.type = ACL_RT_BINARY_LOAD_OPT_CPU_KERNEL_MODE;
        aclrtBinaryLoadOptions options{&mode, 1};
        ACLCHECK(aclrtBinaryLoadFromFile(descriptor.c_str(), &options, &binary));
    }
    aclrtFuncHandle kernel = nullptr;
    aclrtArgsHandle arguments = nullptr;
    aclrtParamHandle appended = nullptr;
    ACLCHECK(aclrtBinaryGetFunction(binary, "HcclAICPUKernel", &kernel));
    ACLCHECK(aclrtKernelArgsInit(kernel, &arguments));
    ACLCHECK(aclrtKernelArgsAppend(arguments, &param, paramBytes, &appended));
    ACLCHECK(aclrtKernelArgsFinalize(arguments));
    aclrtLaunchKernelAttr timeout{};
    timeout.id = ACL_RT_LAUNCH_KERNEL_ATTR_TIMEOUT;
    timeout.value.timeout = CUSTOM_TIMEOUT;
    aclrtLaunchKernelCfg config{&timeout, 1};

    CHK_RET(HcommThreadNotifyRecordOnThread(param.cpuThread, param.aicpuThreadOnCpu, 0));
    ACLCHECK(aclrtLaunchKernelWithConfig(kernel, 1, stream, &config, arguments, nullptr));
    CHK_RET(HcommThreadNotifyWaitOnThread(param.cpuThread, 0, CUSTOM_TIMEOUT));
    return HCCL_SUCCESS;
}
