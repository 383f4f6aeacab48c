/* The header's functions, from C. The exit status is the line of the first check that fails. */
#include <securec.h>

#define HOLDS(condition) if (!(condition)) return __LINE__

int main(void)
{
    char text[6] = "12345";
    HOLDS(memset_s(text, 2, 'x', 3) == ERANGE_AND_RESET && strcmp(text, "xx345") == 0);
    HOLDS(memmove_s(text + 1, 4, text, 3) == EOK && strcmp(text, "xxx35") == 0);
    HOLDS(memcpy_s(text + 1, 4, text, 3) == EOVERLAP_AND_RESET && text[1] == 0);
    HOLDS(memcpy_s(text, 2, "abc", 3) == ERANGE_AND_RESET && text[0] == 0);
    HOLDS(memcpy_s(text, 0, "abc", 0) == ERANGE && memcpy_s(NULL, 1, "a", 1) == EINVAL);
    HOLDS(strcpy_s(text, 6, "abcde") == EOK && strcmp(text, "abcde") == 0);
    HOLDS(strcpy_s(text, 6, "abcdef") == ERANGE_AND_RESET && text[0] == 0);
    HOLDS(strncpy_s(text, 6, "abcdef", 2) == EOK && strcat_s(text, 6, "xyz") == EOK);
    HOLDS(strcmp(text, "abxyz") == 0 && strcat_s(text, 6, "!") == ERANGE_AND_RESET && text[0] == 0);
    HOLDS(sprintf_s(text, 6, "%d", 12345) == 5 && strcmp(text, "12345") == 0);
    HOLDS(sprintf_s(text, 6, "%d", 123456) == -1 && text[0] == 0);
    HOLDS(snprintf_s(text, 6, 3, "%s", "abcd") == -1 && strcmp(text, "abc") == 0);
    return 0;
}
