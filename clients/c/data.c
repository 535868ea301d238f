#include "clients/c/data.h"

#include <assert.h>
#include <math.h>

#include "clients/c/support.h"

static uint64_t big_endian(const uint8_t *at, unsigned width) {
    uint64_t bits = 0;
    for (unsigned i = 0; i < width; i++) bits = bits << 8 | at[i];
    return bits;
}

static tum_data unsigned_value(uint64_t bits) {
    if (bits > INT64_MAX) return (tum_data){.type = TUM_DATA_NUMBER, .number = (double)bits};
    return (tum_data){.type = TUM_DATA_INTEGER, .integer = (int64_t)bits};
}

static tum_data signed_value(uint64_t bits, unsigned width) {
    assert(width >= 1 && width <= 8);
    uint64_t sign = (uint64_t)1 << (8 * width - 1);
    return (tum_data){.type = TUM_DATA_INTEGER, .integer = (int64_t)((bits ^ sign) - sign)};
}

static tum_data float_value(uint64_t bits, unsigned width) {
    tum_data value = {.type = TUM_DATA_NUMBER};
    if (width == sizeof(float)) {
        uint32_t narrow_bits = (uint32_t)bits;
        float narrow;
        memcpy(&narrow, &narrow_bits, sizeof narrow);
        value.number = narrow;
    } else {
        memcpy(&value.number, &bits, sizeof value.number);
    }
    return value;
}

// The head of a text, bin, list or map whose contents start at `at`. Returns where the next head starts.
static const uint8_t *counted_head(tum_data *head, tum_data_type type, uint64_t count, const uint8_t *at) {
    *head = (tum_data){.type = type, .count = (uint32_t)count, .bytes = at};
    return type == TUM_DATA_TEXT || type == TUM_DATA_BYTES ? at + count : at;
}

const uint8_t *tum_data_read_head(const uint8_t *at, tum_data *head) {
    // The width of the big-endian number after each first byte from 0xc0.
    static const uint8_t widths[32] = {0, 0, 0, 0, 1, 2, 4, 1, 2, 4, 4, 8, 1, 2, 4, 8,
                                       1, 2, 4, 8, 0, 0, 0, 0, 0, 1, 2, 4, 2, 4, 2, 4};
    *head = (tum_data){0};
    uint8_t first = *at++;
    unsigned width = first >= 0xc0 && first < 0xe0 ? widths[first - 0xc0] : 0;
    uint64_t number = big_endian(at, width);
    at += width;

    switch (first) {
    case 0x80 ... 0x8f: return counted_head(head, TUM_DATA_MAP, first & 0x0f, at);
    case 0x90 ... 0x9f: return counted_head(head, TUM_DATA_LIST, first & 0x0f, at);
    case 0xa0 ... 0xbf: return counted_head(head, TUM_DATA_TEXT, first & 0x1f, at);
    case 0xc0 ... 0xc1: break;
    case 0xc2 ... 0xc3: *head = (tum_data){.type = TUM_DATA_BOOL, .flag = first & 1}; break;
    case 0xc4 ... 0xc6: return counted_head(head, TUM_DATA_BYTES, number, at);
    case 0xc7 ... 0xc9: return counted_head(head, TUM_DATA_BYTES, number, at + 1); // an extension, less its type
    case 0xca ... 0xcb: *head = float_value(number, width); break;
    case 0xcc ... 0xcf: *head = unsigned_value(number); break;
    case 0xd0 ... 0xd3: *head = signed_value(number, 1u << (first - 0xd0)); break;
    case 0xd4 ... 0xd8: return counted_head(head, TUM_DATA_BYTES, 1u << (first - 0xd4), at + 1);
    case 0xd9 ... 0xdb: return counted_head(head, TUM_DATA_TEXT, number, at);
    case 0xdc ... 0xdd: return counted_head(head, TUM_DATA_LIST, number, at);
    case 0xde ... 0xdf: return counted_head(head, TUM_DATA_MAP, number, at);
    default: *head = signed_value(first, 1); // both kinds of fixint
    }
    return at;
}

static const uint8_t *skip(const uint8_t *at, size_t values) {
    while (values) {
        tum_data head;
        at = tum_data_read_head(at, &head);
        values = values - 1 + tum_data_children(&head);
    }
    return at;
}

size_t tum_data_size(const uint8_t *value) { return (size_t)(skip(value, 1) - value); }

const uint8_t *tum_data_find(const uint8_t *map, const char *key) {
    tum_data pairs, name;
    const uint8_t *at = tum_data_read_head(map, &pairs);
    for (uint32_t i = 0; pairs.type == TUM_DATA_MAP && i < pairs.count; i++) {
        at = tum_data_read_head(at, &name);
        at = skip(at, tum_data_children(&name));
        if (name.type == TUM_DATA_TEXT && tum_text_is((tum_text){name.text, name.count}, key)) return at;
        at = skip(at, 1);
    }
    return NULL;
}

tum_data tum_data_peek(const uint8_t *map, const char *key) {
    tum_data head = {0};
    const uint8_t *value = tum_data_find(map, key);
    if (value) tum_data_read_head(value, &head);
    return head;
}

// A tree takes one allocation: its nodes, then its strings. These point to the next free of each.
typedef struct {
    tum_data *nodes;
    char *strings;
} arena;

static bool has_bytes(const tum_data *value) { return value->type == TUM_DATA_TEXT || value->type == TUM_DATA_BYTES; }

// Moves the value's own bytes into the arena, and returns room for its children.
static tum_data *place_in_arena(tum_data *value, arena *memory) {
    tum_data *children = memory->nodes;
    if (has_bytes(value)) {
        if (value->count) memcpy(memory->strings, value->bytes, value->count);
        value->text = memory->strings;
        memory->strings += value->count;
        *memory->strings++ = 0;
    } else if (value->type == TUM_DATA_LIST || value->type == TUM_DATA_MAP) {
        value->items = children;
        memory->nodes += tum_data_children(value);
    }
    return children;
}

static const uint8_t *decode(const uint8_t *at, tum_data *value, arena *memory) {
    at = tum_data_read_head(at, value);
    tum_data *children = place_in_arena(value, memory);
    for (size_t i = 0, count = tum_data_children(value); i < count; i++) at = decode(at, &children[i], memory);
    return at;
}

const tum_data *tum_data_decode(const uint8_t *message, const tum_scanner *scanner, tum_writer *storage) {
    // The message's size is enough for its strings: each has a header of at least a byte, which pays for its NUL.
    tum_data *root = (tum_data *)tum_writer_reserve(storage, scanner->values * sizeof(tum_data) + scanner->size);
    arena memory = {.nodes = root + 1, .strings = (char *)(root + scanner->values)};
    decode(message, root, &memory);
    assert(memory.nodes == root + scanner->values);
    return root;
}

static void measure(const tum_data *value, size_t *nodes, size_t *bytes) {
    ++*nodes;
    if (has_bytes(value)) *bytes += (size_t)value->count + 1;
    for (size_t i = 0; i < tum_data_children(value); i++) measure(&value->items[i], nodes, bytes);
}

static void copy(const tum_data *from, tum_data *to, arena *memory) {
    *to = *from;
    tum_data *children = place_in_arena(to, memory);
    for (size_t i = 0; i < tum_data_children(from); i++) copy(&from->items[i], &children[i], memory);
}

tum_data *tum_data_copy(const tum_data *value) {
    if (!value) return NULL;

    size_t nodes = 0;
    size_t bytes = 0;
    measure(value, &nodes, &bytes);
    tum_data *root = tum_client_alloc(nodes * sizeof(tum_data) + bytes, 1);
    arena memory = {.nodes = root + 1, .strings = (char *)(root + nodes)};
    copy(value, root, &memory);
    assert(memory.nodes == root + nodes && memory.strings == (char *)memory.nodes + bytes);
    return root;
}

static bool is(const tum_data *value, tum_data_type type) { return value && value->type == type; }
static const tum_data *unless_nil(const tum_data *value) { return value->type == TUM_DATA_NIL ? NULL : value; }

const tum_data *tum_data_get(const tum_data *map, const char *key) {
    for (size_t i = 0; is(map, TUM_DATA_MAP) && i < map->count; i++) {
        const tum_data *name = &map->items[2 * i];
        if (is(name, TUM_DATA_TEXT) && tum_text_is((tum_text){name->text, name->count}, key))
            return unless_nil(name + 1);
    }
    return NULL;
}

size_t tum_data_count(const tum_data *list) { return is(list, TUM_DATA_LIST) ? list->count : 0; }

const tum_data *tum_data_at(const tum_data *list, size_t index) {
    return index < tum_data_count(list) ? unless_nil(&list->items[index]) : NULL;
}

bool tum_data_bool(const tum_data *value) { return is(value, TUM_DATA_BOOL) && value->flag; }
const char *tum_data_text(const tum_data *value) { return is(value, TUM_DATA_TEXT) ? value->text : NULL; }

double tum_data_number(const tum_data *value) {
    if (is(value, TUM_DATA_INTEGER)) return (double)value->integer;
    return is(value, TUM_DATA_NUMBER) ? value->number : NAN;
}

int64_t tum_data_integer(const tum_data *value) {
    if (is(value, TUM_DATA_INTEGER)) return value->integer;
    double number = tum_data_number(value);
    return fabs(number) < 0x1p63 && number == floor(number) ? (int64_t)number : 0;
}

bool tum_data_row(const tum_data *column, size_t row, size_t width, double *out) {
    if (!width || row >= tum_data_count(column) / width) return false;
    bool numbers = true;
    for (size_t i = 0; i < width; i++) {
        out[i] = tum_data_number(&column->items[row * width + i]);
        numbers &= !isnan(out[i]);
    }
    return numbers;
}
