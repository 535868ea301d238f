#include "core/shapes/surface.h"

#include <stdlib.h>

void tum_surface_destroy(tum_surface *surface) {
    if (!surface) return;
    free(surface->vertices);
    if (!surface->borrows_triangles) {
        free(surface->corners);
        free(surface->wings);
    }
    free(surface->active_edges);
    free(surface->bvh.nodes);
    free(surface);
}
