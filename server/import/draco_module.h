// The interface of the module that decodes Draco meshes.
#pragma once
#include <stddef.h>
#include <stdint.h>

typedef struct {
    double *positions; // three for each vertex, not normalised. Release with free().
    uint32_t *indices; // three for each triangle. Release with free().
    uint32_t vertex_count, triangle_count;
    char cause[160]; // of a failure, which leaves `positions` NULL
} tum_draco_mesh;

#ifdef __cplusplus
extern "C"
#endif
    void
    tum_draco_decode(const char *data, size_t size, uint32_t position_attribute, tum_draco_mesh *result);
