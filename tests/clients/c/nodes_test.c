// Which of the addresses that a node gives may be dialled. Nothing is dialled here.
#include <jansson.h>

#include "clients/c/nodes.h"
#include "tests/testing.h"

static const char *text_at(const json_t *row, const char *key) { return json_string_value(json_object_get(row, key)); }

static void the_shared_vectors(void **state) {
    (void)state;
    json_t *rows = json_load_file("tests/vectors/node_addresses.json", 0, NULL);
    assert_true(json_array_size(rows) > 0);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        const char *dials = text_at(row, "dials");
        tum_address address;
        tum_client_error error;
        bool is_allowed = tum_node_address(text_at(row, "first"), json_is_true(json_object_get(row, "token")),
                                           text_at(row, "given"), &address, &error);
        assert_string_equal(is_allowed ? address.text : error.code, dials ? dials : "moved");
    }
    json_decref(rows);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_shared_vectors)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
