# Turns what AscendC adds to the grammar of C++ into calls of the toolkit's headers. It reads
# preprocessed source, and keeps every token on its line.

# The same text, with blanks for its literals and line markers.
function masked(text,    done, blanks) {
    done = ""
    while (match(text, /"([^"\\\n]|\\.)*"|'([^'\\\n]|\\[^'\n]+|\\')'|\n# [0-9][^\n]*/)) {
        blanks = substr(text, RSTART, RLENGTH)
        done = done substr(text, 1, RSTART - 1)
        text = substr(text, RSTART + RLENGTH)
        gsub(/./, " ", blanks)
        done = done blanks
    }
    return done text
}

# Replaces the characters from `first` to `last` in `source`, whose masked copy is `code`.
function replace(first, last, text) {
    source = substr(source, 1, first - 1) text substr(source, last + 1)
    code = substr(code, 1, first - 1) masked(text) substr(code, last + 1)
}

function one_line(text) {
    gsub(/\n# [0-9][^\n]*/, "", text)
    gsub(/[ \t\n]+/, " ", text)
    return text
}

# The line breaks and line markers of a text.
function breaks(text,    kept) {
    for (kept = ""; match(text, /\n(# [0-9][^\n]*)?/); text = substr(text, RSTART + RLENGTH)) {
        kept = kept substr(text, RSTART, RLENGTH)
    }
    return kept
}

function skip_blanks_back(at) {
    while (at > 0 && substr(code, at, 1) ~ /[ \t\n]/) at--
    return at
}

# The place before the bracket that the one at `at` closes.
function skip_brackets_back(at,    round, angle, c) {
    round = angle = 0
    do {
        c = substr(code, at--, 1)
        round += (c ~ /[])}]/) - (c ~ /[[({]/)
        if (round == 0) angle += (c == ">") - (c == "<")
    } while (at > 0 && (round > 0 || angle > 0))
    return at
}

# Where the kernel's name starts that ends at `at`: `name`, `space::name<T>`, `table[i]` or `(*pointer)`.
function start_of_kernel(at,    start) {
    for (start = at + 1;; at = skip_blanks_back(start - 1)) {
        if (substr(code, at, 1) ~ /[]>]/) at = skip_blanks_back(skip_brackets_back(at))
        if (substr(code, at, 1) == ")") return substr(code, start, 1) == ":" ? start : skip_brackets_back(at) + 1
        if (!match(substr(code, 1, at), /[A-Za-z_][A-Za-z0-9_]*$/)) return start
        if (substr(code, RSTART, RLENGTH) ~ /^(return|else|do|operator)$/) return start
        start = RSTART
        at = skip_blanks_back(start - 1)
        if (substr(code, at - 1, 2) !~ /::|->|\.$/) return start
        start = at - (substr(code, at, 1) != ".")
    }
}

# kernel<<<blocks, ub, stream>>>(arguments)
function rewrite_launches(    from, opening, closing, last, first, kernel, name) {
    for (from = 1; opening = index(substr(code, from), "<<<"); from = opening + 3) {
        opening += from - 1
        last = skip_blanks_back(opening - 1)
        first = start_of_kernel(last)
        if (first > last || !match(substr(code, opening), />>>[ \t\n]*\(/)) continue
        closing = opening + RSTART - 1
        name = kernel = one_line(substr(source, first, last - first + 1))
        gsub(/["\\]/, "", name)
        replace(closing, closing + 2, ")")
        replace(first, opening + 2, "HCCLANG_LAUNCH" breaks(substr(source, first, opening - first)) "(")
        replace(first, first + 13, "::hcclang::Launcher(\"" name "\", " \
            "[=](auto hcclangPick) -> decltype(hcclangPick(" kernel ")) { return hcclangPick(" kernel "); }, " \
            "[=](auto... hcclangArguments) { " kernel "(hcclangArguments...); })")
    }
}

# __ubuf__ T name[N], other[M];  extern __ubuf__ T name[];
function rewrite_ub_variables(    word, variable, statement, first, last, text, is_dynamic, type, list, new, name) {
    word = "[A-Za-z_][A-Za-z0-9_]*"
    variable = word "([ \t\n]*\\[[^];]*\\])*[ \t\n]*"
    statement = "[;{}][ \t\n]*((extern|volatile|alignas[ ]*\\([^;()]*\\))[ \t\n]+)*__hcclang_ubuf__[^;{}()*&=[]*[ \t\n]"
    while (match(code, statement variable "(,[ \t\n]*" variable ")*;")) {
        text = substr(code, RSTART + 1, RLENGTH - 1)
        first = RSTART + match(text, /[^ \t\n]/)
        last = first + length(text) - RSTART
        text = one_line(substr(code, first, last - first + 1))
        is_dynamic = sub(/extern /, "", text)
        sub(/alignas *\([^)]*\) /, "", text)
        sub(/__hcclang_ubuf__/, "", text)
        match(text, " " variable "(,[ ]*" variable ")*;$")
        type = substr(text, 1, RSTART)
        new = "static_assert(*__builtin_FUNCTION(), \"a variable in UB is emulated only inside a function\");"
        for (list = substr(text, RSTART); match(list, variable); list = substr(list, RSTART + RLENGTH)) {
            name = text = substr(list, RSTART, RLENGTH)
            sub(/\[.*/, "", name)
            new = new " auto &" name " = ::hcclang::" (is_dynamic ? "DynamicUb<" : "StaticUb<") \
                type substr(text, length(name) + 1) ">([] {});"
        }
        replace(first, last, new breaks(substr(source, first, last - first + 1)))
    }
}

# threadIdx.x and its like. A variable of the user's with such a name stays what it is.
function rewrite_dimensions(    first, name) {
    while (match(code, /([^A-Za-z0-9_.:>]|[^-]>|[^:]:)(threadIdx|blockIdx|blockDim|gridDim)\./)) {
        name = substr(code, RSTART, RLENGTH - 1)
        first = RSTART + match(name, /[a-z]+[A-Z][a-z]+$/) - 1
        name = substr(name, RSTART)
        replace(first, first + length(name) - 1, " ::hcclang::Dimensions(" name ")")
    }
}

# `source` starts with the semicolon that ends the text before it.
function flush() {
    if (source ~ /<<<|__hcclang_ubuf__|(Idx|Dim)\./) {
        code = masked(source)
        rewrite_launches()
        rewrite_ub_variables()
        rewrite_dimensions()
        gsub(/__hcclang_ubuf__/, "", source)
    }
    if (source != ";") print substr(source, 3)
    source = ";"
}

BEGIN { source = ";" }
{ source = source "\n" $0 }
/;$/ { flush() }
END { flush() }
