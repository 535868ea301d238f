// An XML document as a tree, parsed by expat. It remembers what has been read, so that the rest can be reported.
#pragma once
#include "core/base/memory.h"
#include "server/import/bytes.h"

typedef struct {
    char *name, *value;
    bool is_read;
} tum_xml_attribute;

typedef struct tum_xml {
    char *name; // with any prefix, as in "xacro:macro"
    uint32_t line;
    bool is_read;
    TUM_ARRAY(tum_xml_attribute) attributes;
    TUM_ARRAY(char) text; // with a NUL after it that isn't counted; `items` is NULL if it has none
    struct tum_xml *parent, *first_child, *last_child, *next;
} tum_xml;

// Whether the bytes start with a tag, in UTF-8 or UTF-16.
bool tum_looks_like_xml(tum_bytes bytes);
// Returns the root, or NULL with the line and the cause.
tum_xml *tum_xml_parse(tum_bytes bytes, tum_error *error);
void tum_xml_free(tum_xml *element);

bool tum_xml_is(const tum_xml *element, const char *name);
// These mark what they find as read. They return NULL if there is none, or if they are given NULL.
tum_xml *tum_xml_child(const tum_xml *parent, const char *name);
tum_xml *tum_xml_next(const tum_xml *element); // the next sibling of the same name
const char *tum_xml_get(const tum_xml *element, const char *attribute);
// Marks all of its attributes. It may be NULL.
void tum_xml_mark_read(const tum_xml *element);

#define FOR_EACH_CHILD(child, parent, name)                                                                            \
    for (tum_xml *child = tum_xml_child(parent, name); child; child = tum_xml_next(child))

// Refuses with "line 12: <name>: ...". Returns false.
bool tum_xml_refuse(const tum_xml *element, tum_error *error, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
