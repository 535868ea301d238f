// What the parts of the glTF reader share. Only what affects the geometry is read, so a broken material does no harm.
#pragma once
#include <jansson.h>

#include "server/import/bytes.h"
#include "server/import/model.h"

typedef struct {
    tum_bytes bytes; // `data` is NULL until the buffer is first used
    char *owned;
} tum_gltf_buffer;

typedef struct {
    const char *path;
    json_t *root;     // all of its numbers are reals
    tum_bytes binary; // a GLB's chunk
    tum_gltf_buffer *buffers;
    bool is_quantized; // whether it requires KHR_mesh_quantization
    tum_error *error;
} tum_gltf;

// An item of one of the top-level lists, or an object within it. A refusal names the item: "nodes[3]".
typedef struct {
    json_t *json;
    const char *list; // NULL for the root
    size_t index;
} tum_gltf_object;

// gltf_json.c. These refuse a value of the wrong type. Unless they say otherwise, an absent key leaves the result as it
// is.

bool tum_gltf_refuse(const tum_gltf *gltf, tum_gltf_object object, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
bool tum_gltf_has(tum_gltf_object object, const char *key);
// The object or the array under a key. Its `json` is NULL if it is absent.
bool tum_gltf_member(const tum_gltf *gltf, tum_gltf_object object, const char *key, json_type type,
                     tum_gltf_object *member);
// Likewise, the object of one of its extensions.
bool tum_gltf_extension(const tum_gltf *gltf, tum_gltf_object object, const char *name, tum_gltf_object *extension);
bool tum_gltf_size(const tum_gltf *gltf, tum_gltf_object object, const char *key, size_t *size);
bool tum_gltf_numbers(const tum_gltf *gltf, tum_gltf_object object, const char *key, size_t count, double *numbers);
// The item of `list` that an index names. The index, which `from` holds, must be there.
bool tum_gltf_item(const tum_gltf *gltf, tum_gltf_object from, const json_t *index, const char *list,
                   tum_gltf_object *item);
// Likewise, for the index under a key.
bool tum_gltf_follow(const tum_gltf *gltf, tum_gltf_object from, const char *key, const char *list,
                     tum_gltf_object *item);

// gltf_buffers.c

// The bytes of the buffer view that an object names, from its `byteOffset` on. `stride` is left as it is if the view
// has none.
bool tum_gltf_view(tum_gltf *gltf, tum_gltf_object object, tum_bytes *bytes, size_t *stride);

// gltf_accessors.c

// Elements in memory, which have been checked to lie within their buffer.
typedef struct {
    const char *data; // NULL for zeros
    size_t count, stride;
    tum_scalar_type type;
} tum_gltf_elements;

typedef struct {
    tum_gltf_elements dense;
    tum_gltf_elements sparse_indices, sparse_values; // that take the place of dense elements
    size_t width;                                    // components of an element
    double unit;                                     // the integer that stands for 1 if they are normalised, or else 0
} tum_gltf_accessor;

// Opens the accessor whose index is under `key`. Its elements must have `width` components.
bool tum_gltf_open_accessor(tum_gltf *gltf, tum_gltf_object from, const char *key, size_t width,
                            tum_gltf_accessor *accessor);
void tum_gltf_get(const tum_gltf_accessor *accessor, size_t index, double *components);

// gltf_meshes.c and gltf_nodes.c

// By joint: the map from a skinned mesh to the model.
typedef TUM_ARRAY(tum_affine) tum_gltf_skin;

// Reads a node's mesh, morphed by the node's weights or else by its own, and then moved by the skin if that has joints.
bool tum_gltf_read_mesh(tum_gltf *gltf, tum_gltf_object node, tum_gltf_object source, const tum_gltf_skin *skin,
                        tum_model_mesh *mesh);
// Adds an instance for each mesh of the default scene.
bool tum_gltf_read_scene(tum_gltf *gltf, tum_model *model);
