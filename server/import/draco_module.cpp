#include "draco_module.h"

#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#include <draco/compression/decode.h>

namespace {

template <typename Item> Item *allocate_triples(uint32_t count) {
    void *items = std::calloc(size_t{count} + 1, 3 * sizeof(Item));
    if (!items) throw std::bad_alloc();
    return static_cast<Item *>(items);
}

void decode(const char *data, size_t size, uint32_t position_attribute, tum_draco_mesh *result) {
    draco::DecoderBuffer buffer;
    buffer.Init(data, size);
    auto decoded = draco::Decoder().DecodeMeshFromBuffer(&buffer);
    if (!decoded.ok()) throw std::runtime_error(decoded.status().error_msg());
    draco::Mesh &mesh = *decoded.value();

    int index = mesh.GetAttributeIdByUniqueId(position_attribute);
    if (index < 0) throw std::runtime_error("it has no positions");
    draco::PointAttribute &positions = *mesh.attribute(index);
    positions.set_normalized(false); // glTF's accessor says whether they are
    result->vertex_count = mesh.num_points();
    result->positions = allocate_triples<double>(mesh.num_points());
    for (draco::PointIndex i(0); i < mesh.num_points(); ++i)
        if (!positions.ConvertValue<double>(positions.mapped_index(i), 3, result->positions + size_t{3} * i.value()))
            throw std::runtime_error("a position is damaged");

    result->triangle_count = mesh.num_faces();
    result->indices = allocate_triples<uint32_t>(mesh.num_faces());
    for (draco::FaceIndex i(0); i < mesh.num_faces(); ++i)
        for (size_t k = 0; k < 3; k++) result->indices[size_t{3} * i.value() + k] = mesh.face(i)[k].value();
}

} // namespace

void tum_draco_decode(const char *data, size_t size, uint32_t position_attribute, tum_draco_mesh *result) {
    *result = {};
    try {
        decode(data, size, position_attribute, result);
    } catch (const std::exception &failure) {
        std::free(result->positions);
        *result = {};
        std::snprintf(result->cause, sizeof result->cause, "%s", failure.what());
    }
}
