// {{ stamp }}
// Links the kernel's object for each chip into the library, so that nothing needs to be installed.

#define EMBED(name, file) \
    __asm__(".pushsection .rodata\n.balign 64\n.globl " name ", " name "End\n.hidden " name ", " name "End\n" name \
            ":\n.incbin \"" file "\"\n" name "End:\n.popsection")

EMBED("aivKernel220", "kernel_220.o");
EMBED("aivKernel310", "kernel_310.o");
