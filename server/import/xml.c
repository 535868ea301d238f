#include "server/import/xml.h"

#include <expat.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MAX_DEPTH = 256, CHUNK_BYTES = 1 << 24 };

typedef struct {
    XML_Parser expat;
    tum_xml *root, *open;
    uint32_t depth;
    uint32_t skipped_lines; // before what expat was given
} xml_parser;

static char *copy_text(const char *text) { return tum_copy(text, strlen(text) + 1); }

static uint32_t current_line(const xml_parser *parser) {
    return parser->skipped_lines + (uint32_t)XML_GetCurrentLineNumber(parser->expat);
}

static void start_element(void *context, const char *name, const char **attributes) {
    xml_parser *parser = context;
    tum_xml *parent = parser->open;
    tum_xml *element = tum_alloc(1, sizeof *element);
    *element = (tum_xml){.name = copy_text(name), .line = current_line(parser), .parent = parent};
    for (; *attributes; attributes += 2)
        array_push(&element->attributes,
                   (tum_xml_attribute){.name = copy_text(attributes[0]), .value = copy_text(attributes[1])});

    if (!parent) {
        parser->root = element;
    } else {
        *(parent->last_child ? &parent->last_child->next : &parent->first_child) = element;
        parent->last_child = element;
    }
    parser->open = element;
    if (++parser->depth > MAX_DEPTH) XML_StopParser(parser->expat, XML_FALSE);
}

static void end_element(void *context, const char *name) {
    (void)name;
    xml_parser *parser = context;
    parser->open = parser->open->parent;
    parser->depth--;
}

static void add_text(void *context, const char *text, int size) {
    tum_xml *element = ((xml_parser *)context)->open;
    array_reserve(&element->text, (size_t)element->text.count + (size_t)size + 1);
    memcpy(element->text.items + element->text.count, text, (size_t)size);
    element->text.count += (uint32_t)size;
    element->text.items[element->text.count] = 0;
}

bool tum_looks_like_xml(tum_bytes bytes) {
    // Byte-order marks, white space, and the other halves of UTF-16's characters.
    static const char skipped[] = "\xef\xbb\xbf\xff\xfe \t\r\n";
    size_t at = 0;
    while (at < bytes.size && memchr(skipped, bytes.data[at], sizeof skipped)) at++;
    return at < bytes.size && bytes.data[at] == '<';
}

// XML allows no blank lines before its declaration and no NULs after its end, but the parsers that robots' files are
// tried with let those by.
static tum_bytes trim(tum_bytes bytes, uint32_t *lines) {
    bool is_utf16 = memchr(bytes.data, 0, bytes.size < 4 ? bytes.size : 4);
    while (!is_utf16 && bytes.size && !bytes.data[bytes.size - 1]) bytes.size--;
    size_t at = tum_bytes_start_with(bytes, "\xef\xbb\xbf") ? 3 : 0;
    for (; at + 1 < bytes.size && bytes.data[at] && bytes.data[at + 1] && strchr(" \t\r\n", bytes.data[at]); at++)
        *lines += bytes.data[at] == '\n';
    return (tum_bytes){.data = bytes.data + at, .size = bytes.size - at};
}

static void explain(const xml_parser *parser, tum_bytes bytes, tum_error *error) {
    enum XML_Error code = XML_GetErrorCode(parser->expat);
    XML_Index at = XML_GetCurrentByteIndex(parser->expat);
    char cause[160];
    if (code == XML_ERROR_ABORTED)
        snprintf(cause, sizeof cause, "nested past the limit of %d deep", MAX_DEPTH);
    else if ((code == XML_ERROR_TAG_MISMATCH || code == XML_ERROR_NO_ELEMENTS) && parser->open)
        snprintf(cause, sizeof cause, "%s: <%.60s> from line %u is not closed",
                 code == XML_ERROR_NO_ELEMENTS ? "cut short" : "mismatched tag", parser->open->name,
                 parser->open->line);
    else if (code == XML_ERROR_UNKNOWN_ENCODING || code == XML_ERROR_INCORRECT_ENCODING ||
             (code == XML_ERROR_INVALID_TOKEN && at >= 0 && (size_t)at < bytes.size && bytes.data[at] & 0x80))
        snprintf(cause, sizeof cause, "%s; save it as UTF-8, with plain quotes and spaces", XML_ErrorString(code));
    else
        snprintf(cause, sizeof cause, "%s", XML_ErrorString(code));
    tum_fail(error, TUM_BAD_REQUEST, "line %u, column %lu: bad XML: %s", current_line(parser),
             XML_GetCurrentColumnNumber(parser->expat) + 1, cause);
}

tum_xml *tum_xml_parse(tum_bytes bytes, tum_error *error) {
    xml_parser parser = {.expat = tum_checked(XML_ParserCreate(NULL))};
    XML_SetUserData(parser.expat, &parser);
    XML_SetElementHandler(parser.expat, start_element, end_element);
    XML_SetCharacterDataHandler(parser.expat, add_text);
    bytes = trim(bytes, &parser.skipped_lines);

    bool good = true;
    for (size_t at = 0; good && at <= bytes.size; at += CHUNK_BYTES) {
        bool is_last = bytes.size - at < CHUNK_BYTES;
        good = XML_Parse(parser.expat, bytes.data + at, is_last ? (int)(bytes.size - at) : CHUNK_BYTES, is_last) ==
               XML_STATUS_OK;
    }
    if (!good) {
        explain(&parser, bytes, error);
        tum_xml_free(parser.root);
    }
    XML_ParserFree(parser.expat);
    return good ? parser.root : NULL;
}

void tum_xml_free(tum_xml *element) {
    while (element) {
        tum_xml *next = element->next;
        tum_xml_free(element->first_child);
        for (uint32_t i = 0; i < element->attributes.count; i++) {
            free(element->attributes.items[i].name);
            free(element->attributes.items[i].value);
        }
        array_free(&element->attributes);
        array_free(&element->text);
        free(element->name);
        free(element);
        element = next;
    }
}

bool tum_xml_is(const tum_xml *element, const char *name) { return !strcmp(element->name, name); }

static tum_xml *find_from(tum_xml *element, const char *name) {
    while (element && !tum_xml_is(element, name)) element = element->next;
    if (element) element->is_read = true;
    return element;
}

tum_xml *tum_xml_child(const tum_xml *parent, const char *name) {
    return parent ? find_from(parent->first_child, name) : NULL;
}

tum_xml *tum_xml_next(const tum_xml *element) { return element ? find_from(element->next, element->name) : NULL; }

const char *tum_xml_get(const tum_xml *element, const char *attribute) {
    for (uint32_t i = 0; element && i < element->attributes.count; i++) {
        tum_xml_attribute *found = &element->attributes.items[i];
        if (strcmp(found->name, attribute) != 0) continue;
        found->is_read = true;
        return found->value;
    }
    return NULL;
}

void tum_xml_mark_read(const tum_xml *element) {
    for (uint32_t i = 0; element && i < element->attributes.count; i++) element->attributes.items[i].is_read = true;
}

bool tum_xml_refuse(const tum_xml *element, tum_error *error, const char *format, ...) {
    char cause[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return tum_fail(error, TUM_BAD_REQUEST, "line %u: <%.40s>: %s", element->line, element->name, cause);
}
