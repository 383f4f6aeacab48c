# Shortens g++'s report to one line at the kernel's own source, if it is about a name, a form or a
# type that the toolkit's AscendC lacks. Any other report passes as it is.

function is_toolkit(text) {
    return text ~ /^[^ ]*.*\/(asc\/(include|impl)|tikcfw|include\/c\+\+)\/[^:]*:[0-9]/
}

function place_of(text) {
    match(text, /:[0-9]+(:[0-9]+)?:/)
    return substr(text, 1, RSTART + RLENGTH - 1)
}

# The text between the quotes that end where `pattern` begins, or that begin where it ends.
function name_before(text, pattern) {
    sub("' " pattern ".*", "", text)
    sub(/.*'/, "", text)
    return text
}

function name_after(text, pattern) {
    sub(".*" pattern " '", "", text)
    sub(/['(].*/, "", text)
    sub(/^.*::/, "", text)
    return text
}

{ report = report $0 "\n" }

error == "" && /: +(required|recursively required|in .constexpr. expansion) / && caller == "" && !is_toolkit($0) {
    caller = place_of($0)
}
error == "" && /: (warning|note): / { caller = "" }
error == "" && /: (fatal )?error: / { error = $0 }
error != "" && /: note: (candidate|declared here)/ && is_toolkit($0) { has_toolkit_candidate = 1 }

END {
    place = is_toolkit(error) && caller != "" ? caller : place_of(error)
    undeclared = "(was not declared in|has not been declared|does not name a|is not a member of|in namespace 'AscendC' does not)"
    if (error ~ /static assertion failed: / && is_toolkit(error)) {
        sub(/.*static assertion failed: /, "", error)
        print place " error: " error
        exit
    }
    if (error ~ /no matching function for call to '/ && has_toolkit_candidate) {
        name = name_after(error, "no matching function for call to")
        sub(/.*no matching function for call to /, "", error)
        gsub(/AscendC::/, "", error)
        print place " error: the emulated toolkit's AscendC has no " name " that takes these arguments: " error
        exit
    }
    if (error ~ "' " undeclared) {
        name = name_before(error, undeclared)
    } else if (error ~ /there are no arguments to '/) {
        name = name_after(error, "there are no arguments to")
    } else if (error ~ /AscendC::.* has no member named '/) {
        name = name_after(error, "has no member named")
    }
    if (name != "") {
        print place " error: '" name "' is not declared here, nor in the part of AscendC that the emulated toolkit has"
    } else {
        printf "%s", report
    }
}
