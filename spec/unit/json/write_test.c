#include "scratch.h"

static str_t written(void (*writer)(buf_t *, const json_t *), const json_t *value)
{
    buf_t out = {0};
    writer(&out, value);
    return buf_finish(&out, &scratch);
}

static void the_canonical_form_escapes_only_what_it_must(void **state)
{
    (void)state;
    const json_t *text = json_of("'\\u0000\\u001F\\u000a\\/\\u007f\\u00e9\\ud83d\\ude00\\uDC00'");
    assert_json(text, "'\\u0000\\u001f\\n/\x7Fé😀\\udc00'");
    assert_str(written(json_write_ascii, text), "\"\\u0000\\u001f\\n/\\u007f\\u00e9\\ud83d\\ude00\\udc00\"");
}

static void any_bytes_are_written_as_json(void **state)
{
    (void)state;
    assert_json(json_cstr(&scratch, "a\xFFz\xE2\x82"), "'a\xEF\xBF\xBDz\xEF\xBF\xBD\xEF\xBF\xBD'");
    assert_json(json_cstr(&scratch, "\xED\xA0\xBD\xED\xB8\x80"), "'😀'");
    assert_json(NULL, "null");
}

static void raw_text_is_indented_like_the_rest(void **state)
{
    (void)state;
    json_t *value = json_of("{'b':{},'c':[]}");
    json_set(&scratch, value, "a", json_raw(&scratch, STR("[1,\"é\"]")));
    assert_json(value, "{'a':[1,'é'],'b':{},'c':[]}");
    assert_str(written(json_write_pretty, value),
               requoted("{\n  'a': [\n    1,\n    'é'\n  ],\n  'b': {},\n  'c': []\n}").ptr);
    assert_str(written(json_write_ascii, value), requoted("{'a':[1,'\\u00e9'],'b':{},'c':[]}").ptr);
}

static void every_form_reads_back_as_the_same_value(void **state)
{
    (void)state;
    void (*const writers[])(buf_t *, const json_t *) = {json_write, json_write_ascii, json_write_pretty};
    for (int round = 0; round < 600; round++) {
        const json_t *value = random_json(4), *again = json_of(written(PICK(writers), value).ptr);
        assert_true(json_equal(value, again));
        assert_json(again, json_text(&scratch, value).ptr);
    }
}

static void values_are_equal_just_when_their_texts_are(void **state)
{
    (void)state;
    size_t equal = 0;
    for (int round = 0; round < 3000; round++) {
        const json_t *a = random_json(1), *b = random_json(1);
        assert_int_equal(json_equal(a, b), str_eq(json_text(&scratch, a), json_text(&scratch, b)));
        equal += json_equal(a, b);
    }
    assert_in_range(equal, 20, 1000);
}

static void a_change_to_a_copy_leaves_the_original(void **state)
{
    (void)state;
    const json_t *original = json_of("{'a':[1],'c':2}");
    json_t *deep = json_copy(&scratch, original), *shallow = json_copy_shallow(&scratch, original);
    json_push(&scratch, json_get(deep, "a"), json_null(&scratch));
    json_set(&scratch, shallow, "b", json_bool(&scratch, true));
    json_set(&scratch, shallow, "c", NULL);
    assert_json(original, "{'a':[1],'c':2}");
    assert_json(deep, "{'a':[1,null],'c':2}");
    assert_json(shallow, "{'a':[1],'b':true}");
}

/* The right column is what Python writes. */
static void numbers_have_one_spelling(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"-0", "0"},
        {"-0e0", "-0.0"},
        {"1.50", "1.5"},
        {"1E2", "100.0"},
        {"1e15", "1000000000000000.0"},
        {"1e16", "1e+16"},
        {"1e-4", "0.0001"},
        {"0.00001", "1e-05"},
        {"0.30000000000000004", "0.30000000000000004"},
        {"0.1000000000000000055511151231257827021181583404541015625000000000000", "0.1"},
        {"9007199254740993.0", "9007199254740992.0"},
        {"123456789012345678901234567890", "123456789012345678901234567890"},
        {"5.9604644775390625e-8", "5.960464477539063e-08"},
        {"4.9e-324", "5e-324"},
        {"1e-400", "0.0"},
        {"-1e400", "-Infinity"},
        {"NaN", "NaN"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_json(json_of(cases[i][0]), cases[i][1]);
}

static void every_double_reads_back_as_itself(void **state)
{
    (void)state;
    for (int round = 0; round < 5000; round++) {
        /* Half of them are powers of two, where the gaps on the two sides differ. */
        uint64_t bits = draw(2) << 63 | draw(2047) << 52 | (round % 2 ? draw((uint64_t)1 << 52) : 0);
        double number;
        memcpy(&number, &bits, sizeof number);
        double again = json_as_double(json_of(json_text(&scratch, json_double(&scratch, number)).ptr), 1);
        assert_memory_equal(&number, &again, sizeof number);
    }
}

static void thousandths_are_spelled_with_no_needless_digit(void **state)
{
    (void)state;
    for (int round = 0; round < 5000; round++) {
        uint64_t thousandths = 1 + draw((uint64_t)1 << (1 + draw(49)));
        char *spelled =
            arena_printf(&scratch, "%llu.%03d", (unsigned long long)(thousandths / 1000), (int)(thousandths % 1000));
        for (char *last = strchr(spelled, '\0') - 1; *last == '0' && last[-1] != '.'; last--)
            *last = '\0';
        assert_json(json_double(&scratch, (double)thousandths / 1000), spelled);
    }
}

static void only_an_integer_that_fits_is_one(void **state)
{
    (void)state;
    static const char *const others[] = {"9223372036854775808", "-9223372036854775809", "1.0", "1e2", "'1'", "true"};
    assert_int_equal(json_as_int(json_of("9223372036854775807"), 7), INT64_MAX);
    assert_int_equal(json_as_int(json_of("-9223372036854775808"), 7), INT64_MIN);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_int_equal(json_as_int(json_of(others[i]), 7), 7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(the_canonical_form_escapes_only_what_it_must),
        SCRATCH_TEST(any_bytes_are_written_as_json),
        SCRATCH_TEST(raw_text_is_indented_like_the_rest),
        SCRATCH_TEST(every_form_reads_back_as_the_same_value),
        SCRATCH_TEST(values_are_equal_just_when_their_texts_are),
        SCRATCH_TEST(a_change_to_a_copy_leaves_the_original),
        SCRATCH_TEST(numbers_have_one_spelling),
        SCRATCH_TEST(every_double_reads_back_as_itself),
        SCRATCH_TEST(thousandths_are_spelled_with_no_needless_digit),
        SCRATCH_TEST(only_an_integer_that_fits_is_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
