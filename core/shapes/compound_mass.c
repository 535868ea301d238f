#include "core/shapes/cook.h"

tum_mass tum_pieces_mass(const tum_pieces *pieces, tum_repairs *repairs) {
    (void)repairs;
    tum_moments sum = {0};
    dv3 origin = dv3_from(aabb_center(pieces->items[0].bounds));
    for (const tum_piece *piece = pieces->items; piece < pieces->items + pieces->count; piece++)
        tum_moments_add_solid(&sum, &piece->shape->mass, dv3_sub(dv3_from(piece->pose.position), origin),
                              piece->pose.rotation);
    return tum_moments_to_mass(&sum, origin);
}
