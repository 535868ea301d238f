// A PLY file's header: how its data is encoded, and the records that it holds.
#pragma once
#include "core/base/memory.h"
#include "server/import/lexer.h"

typedef enum { TUM_PLY_TEXT, TUM_PLY_LITTLE_ENDIAN, TUM_PLY_BIG_ENDIAN } tum_ply_encoding;
typedef enum { TUM_PLY_X, TUM_PLY_Y, TUM_PLY_Z, TUM_PLY_FACE, TUM_PLY_STRIPS, TUM_PLY_IGNORED } tum_ply_role;

typedef struct {
    tum_ply_role role;
    bool is_list;
    tum_scalar_type length_type, type;
} tum_ply_property;

typedef struct {
    tum_bytes name;
    uint64_t count;
    TUM_ARRAY(tum_ply_property) properties;
} tum_ply_element;

typedef struct {
    tum_ply_encoding encoding;
    TUM_ARRAY(tum_ply_element) elements;
} tum_ply_header;

// Leaves the lexer at the first byte of the data. Free the header even after a refusal.
bool tum_read_ply_header(tum_lexer *lexer, tum_ply_header *header);
void tum_ply_header_free(tum_ply_header *header);
