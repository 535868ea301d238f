#include "server/cli/mesh_file.h"

#include <assimp/cfileio.h>
#include <assimp/cimport.h>
#include <assimp/postprocess.h>
#include <assimp/scene.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "core/base/memory.h"
#include "core/shapes/weld.h"
#include "server/cli/mesh_bytes.h"

// Linking assimp would add 5.6 MB and 5 ms to every run, so it is loaded when a file is first read.
typedef struct {
    __typeof__(aiImportFileEx) *import;
    __typeof__(aiApplyPostProcessing) *process;
    __typeof__(aiReleaseImport) *release;
    __typeof__(aiAttachLogStream) *attach_log;
    __typeof__(aiDetachAllLogStreams) *detach_logs;
    __typeof__(aiGetErrorString) *last_error;
} assimp_calls;

static bool load_assimp(assimp_calls *assimp, tum_error *error) {
    void *library = dlopen(TUMBLE_ASSIMP_LIBRARY, RTLD_LAZY);
    if (!library) {
        tum_fail(error, TUM_NOT_FOUND, "reading mesh files needs the assimp library: %s", dlerror());
        return false;
    }
    *(void **)&assimp->import = dlsym(library, "aiImportFileEx");
    *(void **)&assimp->process = dlsym(library, "aiApplyPostProcessing");
    *(void **)&assimp->attach_log = dlsym(library, "aiAttachLogStream");
    *(void **)&assimp->detach_logs = dlsym(library, "aiDetachAllLogStreams");
    *(void **)&assimp->release = dlsym(library, "aiReleaseImport");
    *(void **)&assimp->last_error = dlsym(library, "aiGetErrorString");
    return true;
}

// The file that the user named. Assimp reads it from here, and any others that it names from disk.
typedef struct {
    struct aiFileIO calls;
    const char *path;
    char *bytes;
    size_t size;
} main_file;

typedef struct {
    struct aiFile calls;
    FILE *stream;
    size_t size;
} source;

static size_t source_read(struct aiFile *file, char *to, size_t size, size_t count) {
    return fread(to, size, count, ((source *)file)->stream);
}
static size_t source_tell(struct aiFile *file) { return (size_t)ftell(((source *)file)->stream); }
static size_t source_size(struct aiFile *file) { return ((source *)file)->size; }

static enum aiReturn source_seek(struct aiFile *file, size_t offset, enum aiOrigin origin) {
    int whence = origin == aiOrigin_SET ? SEEK_SET : origin == aiOrigin_CUR ? SEEK_CUR : SEEK_END;
    return fseek(((source *)file)->stream, (long)offset, whence) ? aiReturn_FAILURE : aiReturn_SUCCESS;
}

static struct aiFile *source_open(struct aiFileIO *files, const char *path, const char *mode) {
    const main_file *named = (main_file *)files;
    struct stat status = {.st_size = (off_t)named->size};
    FILE *stream = NULL;
    // An OBJ names only its materials, which are of no use here, and may be broken.
    if (!strcmp(path, named->path))
        stream = fmemopen(named->bytes, named->size, mode);
    else if (!tum_has_extension(named->path, ".obj") && !stat(path, &status) && S_ISREG(status.st_mode))
        stream = fopen(path, "rb");
    if (!stream) return NULL;
    source *s = tum_alloc(1, sizeof *s);
    *s = (source){
        {.ReadProc = source_read, .TellProc = source_tell, .FileSizeProc = source_size, .SeekProc = source_seek},
        stream,
        (size_t)status.st_size};
    return &s->calls;
}

static void source_close(struct aiFileIO *files, struct aiFile *file) {
    (void)files;
    (void)fclose(((source *)file)->stream);
    free(file);
}

// An affine map: the images of the axes and of the origin.
typedef struct {
    dv3 x, y, z, origin;
} placement;

static dv3 place_vector(const placement *p, double x, double y, double z) {
    return dv3_add(dv3_add(dv3_scale(p->x, x), dv3_scale(p->y, y)), dv3_scale(p->z, z));
}

static placement place_within(const placement *outer, const struct aiMatrix4x4 *m) {
    return (placement){place_vector(outer, m->a1, m->b1, m->c1), place_vector(outer, m->a2, m->b2, m->c2),
                       place_vector(outer, m->a3, m->b3, m->c3),
                       dv3_add(outer->origin, place_vector(outer, m->a4, m->b4, m->c4))};
}

typedef struct {
    const struct aiScene *scene;
    tum_points vertices;
    tum_indices corners;
    tum_error *error;
} gathering;

static bool gather_mesh(gathering *g, const struct aiMesh *mesh, const placement *place) {
    uint32_t base = g->vertices.count;
    if (mesh->mNumVertices > TUM_MAX_MESH_VERTICES - base)
        return tum_fail(g->error, TUM_LIMIT, "it has more than the limit of %d triangles or %d vertices",
                        TUM_MAX_TRIANGLES, TUM_MAX_MESH_VERTICES);
    for (const struct aiVector3D *v = mesh->mVertices; v < mesh->mVertices + mesh->mNumVertices; v++)
        array_push(&g->vertices, dv3_add(place->origin, place_vector(place, v->x, v->y, v->z)));
    for (uint32_t i = base; i < g->vertices.count; i++)
        if (!isfinite(dv3_length(g->vertices.items[i])))
            return tum_fail(g->error, TUM_BAD_REQUEST, "a vertex is NaN or infinite");
    bool mirrored = dv3_dot(place->x, dv3_cross(place->y, place->z)) < 0;
    for (const struct aiFace *face = mesh->mFaces; face < mesh->mFaces + mesh->mNumFaces; face++) {
        if (face->mNumIndices != 3) continue;
        if (g->corners.count == 3 * TUM_MAX_TRIANGLES)
            return tum_fail(g->error, TUM_LIMIT, "it has more than the limit of %d triangles", TUM_MAX_TRIANGLES);
        for (int k = 0; k < 3; k++) array_push(&g->corners, base + face->mIndices[mirrored ? 2 - k : k]);
    }
    return true;
}

// NOLINTNEXTLINE(misc-no-recursion): assimp has just walked the same tree the same way
static bool gather_node(gathering *g, const struct aiNode *node, const placement *outer) {
    placement place = place_within(outer, &node->mTransformation);
    for (uint32_t i = 0; i < node->mNumMeshes; i++)
        if (!gather_mesh(g, g->scene->mMeshes[node->mMeshes[i]], &place)) return false;
    for (uint32_t i = 0; i < node->mNumChildren; i++)
        if (!gather_node(g, node->mChildren[i], &place)) return false;
    return true;
}

// Assimp drops a glTF's faces that have bad indices, and says so only in its log.
static void watch_log(const char *message, char *dropped_faces) {
    if (strstr(message, "out-of-range indices")) *(bool *)dropped_faces = true;
}

// Assimp's own validation would also refuse point clouds, empty objects and odd materials.
static bool indices_are_in_range(const struct aiScene *scene) {
    for (uint32_t m = 0; m < scene->mNumMeshes; m++) {
        const struct aiMesh *mesh = scene->mMeshes[m];
        if (mesh->mNumVertices && !mesh->mVertices) return false;
        for (const struct aiFace *face = mesh->mFaces; face < mesh->mFaces + mesh->mNumFaces; face++) {
            if (!face->mNumIndices) return false;
            for (uint32_t k = 0; k < face->mNumIndices; k++)
                if (face->mIndices[k] >= mesh->mNumVertices) return false;
        }
    }
    return true;
}

static const struct aiScene *import_triangles(const assimp_calls *assimp, const char *path, tum_error *error) {
    main_file file = {.calls = {.OpenProc = source_open, .CloseProc = source_close}, .path = path};
    file.bytes = tum_mesh_bytes_load(path, &file.size, error);
    if (!file.bytes) return NULL;
    bool dropped_faces = false;
    assimp->attach_log(&(struct aiLogStream){watch_log, (char *)&dropped_faces});
    const struct aiScene *scene = assimp->import(path, 0, &file.calls);
    free(file.bytes);
    assimp->detach_logs();
    if (dropped_faces || (scene && !indices_are_in_range(scene))) {
        assimp->release(scene);
        tum_fail(error, TUM_BAD_REQUEST, "a face has an index that is out of range, or has none");
        return NULL;
    }
    if (scene) scene = assimp->process(scene, aiProcess_Triangulate);
    if (!scene) tum_fail(error, TUM_BAD_REQUEST, "no surface could be read from it: %s", assimp->last_error());
    return scene;
}

// Formats repeat a vertex for each face or normal. That is no flaw of the model, and shouldn't show as a repair.
static void share_vertices(gathering *g) {
    tum_shape_def def = {.points = g->vertices.items,
                         .point_count = g->vertices.count,
                         .triangles = g->corners.items,
                         .triangle_count = g->corners.count / 3};
    tum_points distinct = {0};
    uint32_t *places = tum_join_equal_vertices(&def, &distinct, &(tum_repairs){0});
    for (uint32_t k = 0; k < g->corners.count; k++) g->corners.items[k] = places[g->corners.items[k]];
    free(places);
    array_free(&g->vertices);
    g->vertices = distinct;
}

bool tum_mesh_file_read(const char *path, bool need_surface, tum_mesh_file *mesh, tum_error *error) {
    assimp_calls assimp;
    if (!load_assimp(&assimp, error)) return false;
    gathering g = {.scene = import_triangles(&assimp, path, error), .error = error};
    if (!g.scene) return false;
    const placement identity = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}, {0, 0, 0}};
    bool read = !g.scene->mRootNode || gather_node(&g, g.scene->mRootNode, &identity);
    assimp.release(g.scene);
    if (read && !(need_surface ? g.corners.count : g.vertices.count))
        read = tum_fail(error, TUM_BAD_REQUEST, "it has no surface: %s",
                        g.vertices.count ? "only points or lines" : "no geometry at all");
    if (read && need_surface) share_vertices(&g);
    *mesh = (tum_mesh_file){g.vertices.items, g.vertices.count, g.corners.items, g.corners.count / 3};
    if (!read) tum_mesh_file_free(mesh);
    return read;
}

void tum_mesh_file_free(tum_mesh_file *mesh) {
    free(mesh->vertices);
    free(mesh->triangles);
    *mesh = (tum_mesh_file){0};
}
