// The compiler itself declares the part of SIMT that is emulated: see impl/language/threads.h.
#if __NPU_ARCH__ != 3510
#error "SIMT functions need --npu-arch=dav-3510"
#endif
