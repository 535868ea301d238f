#include <locale.h>
#include <wchar.h>

#include "protocol/errors.h"
#include "protocol/text.h"
#include "tests/testing.h"

static size_t prefix_by_libc(const char *bytes, size_t size) {
    size_t at = 0;
    while (at < size) {
        wchar_t character;
        size_t length = mbrtowc(&character, bytes + at, size - at, &(mbstate_t){0});
        if (length > 4 || character > 0x10ffff) break;
        at += length;
    }
    return at;
}

static void utf8_is_judged_as_libc_judges_it(void **state) {
    (void)state;
    static const uint8_t edges[] = {0x01, 0x7f, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbf, 0xc0, 0xc1,
                                    0xc2, 0xdf, 0xe0, 0xed, 0xef, 0xf0, 0xf4, 0xf5, 0xff};
    enum { EDGES = sizeof edges };
    assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
    for (uint32_t pick = 0; pick < EDGES * EDGES * EDGES * EDGES; pick++) {
        char bytes[4];
        for (uint32_t i = 0, rest = pick; i < 4; i++, rest /= EDGES) bytes[i] = (char)edges[rest % EDGES];
        assert_int_equal(tum_utf8_prefix(bytes, 4), prefix_by_libc(bytes, 4));
    }
}

static void quoted_text_stays_on_one_short_line(void **state) {
    (void)state;
    assert_string_equal(tum_quote(tum_text_of("é\n\"\xff")).text, "\"é\\x0a\\x22\\xff\"");
    char endless[1000];
    memset(endless, '\t', sizeof endless);
    tum_quoted quoted = tum_quote((tum_text){endless, sizeof endless});
    assert_string_equal(quoted.text + strlen(quoted.text) - 8, "\\x09...\"");
}

static void a_message_cut_inside_a_character_is_still_utf8(void **state) {
    (void)state;
    tum_fault fault;
    tum_refuse(&fault, TUM_CODE_LIMIT, "%*s€", (int)sizeof fault.message - 2, "");
    assert_string_equal(fault.message + sizeof fault.message - 3, " ?");
}

static void the_nearest_word_is_the_one_meant(void **state) {
    (void)state;
    static const char *const words[] = {"force",    "torque",          "mass", "position", "rotation",
                                        "velocity", "angular_velocity"};
    static const char *const cases[][2] = {{"troque", "torque"},
                                           {"pos", "position"},
                                           {"angularVelocity", "angular_velocity"},
                                           {"ROTATION", "rotation"},
                                           {"forces", "force"}};
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        tum_suggestion suggestion = {.typed = tum_text_of(cases[i][0])};
        for (size_t j = 0; j < sizeof words / sizeof words[0]; j++) tum_suggestion_consider(&suggestion, words[j]);
        assert_string_equal(suggestion.best, cases[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(utf8_is_judged_as_libc_judges_it),
        cmocka_unit_test(quoted_text_stays_on_one_short_line),
        cmocka_unit_test(a_message_cut_inside_a_character_is_still_utf8),
        cmocka_unit_test(the_nearest_word_is_the_one_meant),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
