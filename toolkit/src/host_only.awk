# Warns of code that only the host's pass of Huawei's compiler would see, since it is left out here.
# The first input is a source preprocessed for the device, and the second the same for the host.

/^# [0-9]+ "/ {
    line = $2
    is_system = $0 ~ /" ([12] )?3/
    file = $0
    gsub(/^[^"]*"|"[^"]*$/, "", file)
    next
}

!is_system && /[^ \t]/ {
    if (NR == FNR) {
        is_compiled[file ":" line] = 1
    } else if (!((file ":" line) in is_compiled) && !(file in is_reported)) {
        is_reported[file] = 1
        print file ":" line ": warning: this code is left out, as __NPU_ARCH__ is defined for the host's code too"
    }
}

{ line++ }
