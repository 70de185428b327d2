/* The reader of users' text files. */
#include "test.h"

#include "base/text.h"

TEST(lines_are_trimmed_and_numbered)
{
    text_reader reader;
    const char *path = test_write("list.txt", "\xEF\xBB\xBF first \r\n\r\n\tsecond");
    assert_ok(text_open(&reader, test_arena(), path, test_error()));
    assert_string_equal(text_next_line(&reader), "first");
    assert_string_equal(text_next_line(&reader), "second");
    assert_int_equal(reader.line, 3);
    assert_null(text_next_line(&reader));
}

TEST(a_number_is_whole_and_finite)
{
    static const char *const refused[] = {"", "1x", "1,5", "nan", "inf", "1e999"};
    double number;
    for (int i = 0; i < COUNT_OF(refused); i++) assert_false(text_to_number(refused[i], &number));
    assert_true(text_to_number("-2.5e1", &number));
    assert_near(number, -25, 0);
}
