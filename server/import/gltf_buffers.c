// A glTF's buffers, from its GLB chunk, a data URI or a file, and the views into them.
#include <ctype.h>
#include <openssl/evp.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "server/import/gltf.h"

// Decodes in place, and returns the new size. A % that starts no escape stands for itself.
static size_t decode_percents(char *text) {
    size_t size = 0;
    for (const char *at = text; *at; size++) {
        if (at[0] == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2])) {
            text[size] = (char)strtol((char[]){at[1], at[2], 0}, NULL, 16);
            at += 3;
        } else {
            text[size] = *at++;
        }
    }
    text[size] = 0;
    return size;
}

// Replaces a buffer's text, which has room for padding, with the bytes that it stands for.
static bool decode_base64(tum_gltf_buffer *buffer) {
    unsigned char *text = (unsigned char *)buffer->owned;
    size_t digits = 0;
    for (size_t i = 0; i < buffer->bytes.size; i++)
        if (!isspace(text[i])) text[digits++] = text[i];
    while (digits && text[digits - 1] == '=') digits--;
    size_t padded = digits + -digits % 4;
    memset(text + digits, '=', padded - digits);
    buffer->owned = tum_alloc(padded / 4, 3);
    buffer->bytes = (tum_bytes){.data = buffer->owned, .size = digits * 3 / 4};
    bool good = EVP_DecodeBlock((unsigned char *)buffer->owned, text, (int)padded) == (int)(padded / 4 * 3);
    free(text);
    return good;
}

static bool load_data_uri(const tum_gltf *gltf, tum_gltf_object object, const char *uri, tum_gltf_buffer *buffer) {
    const char *comma = strchr(uri, ',');
    if (!comma) return tum_gltf_refuse(gltf, object, "its data URI has no comma");
    buffer->owned = tum_alloc(strlen(comma) + 3, 1);
    memcpy(buffer->owned, comma + 1, strlen(comma));
    buffer->bytes = (tum_bytes){.data = buffer->owned, .size = decode_percents(buffer->owned)};
    bool is_base64 = memmem(uri, (size_t)(comma - uri), ";base64", strlen(";base64"));
    return !is_base64 || decode_base64(buffer) || tum_gltf_refuse(gltf, object, "its data URI is not valid base64");
}

static bool load_file(const tum_gltf *gltf, tum_gltf_object object, const char *uri, tum_gltf_buffer *buffer) {
    if (strstr(uri, "://"))
        return tum_gltf_refuse(gltf, object, "%s is a URL; only a file beside the model, or a data URI, can be read",
                               uri);
    const char *slash = strrchr(gltf->path, '/');
    size_t folder_size = slash && uri[0] != '/' ? (size_t)(slash + 1 - gltf->path) : 0;
    size_t uri_size = strlen(uri) + 1;
    char *written = tum_alloc(folder_size + uri_size, 1);
    memcpy(written, gltf->path, folder_size);
    memcpy(written + folder_size, uri, uri_size);
    char *decoded = tum_copy(written, folder_size + uri_size);
    decode_percents(decoded + folder_size);
    // Some writers don't encode, so a name may really have a % in it.
    bool is_literal = access(decoded, F_OK) && !access(written, F_OK);
    tum_error cause;
    buffer->owned = tum_read_whole_file(is_literal ? written : decoded, &buffer->bytes.size, &cause);
    buffer->bytes.data = buffer->owned;
    if (!buffer->owned) tum_gltf_refuse(gltf, object, "%s: %s", decoded + folder_size, cause.message);
    free(written);
    free(decoded);
    return buffer->owned;
}

static bool load_buffer(const tum_gltf *gltf, tum_gltf_object object, tum_gltf_buffer *buffer) {
    const char *uri = json_string_value(json_object_get(object.json, "uri"));
    if (uri && *uri) {
        if (!(strncasecmp(uri, "data:", 5) ? load_file : load_data_uri)(gltf, object, uri, buffer)) return false;
    } else if (object.index == 0 && gltf->binary.data) {
        buffer->bytes = gltf->binary;
    } else {
        return tum_gltf_refuse(gltf, object, "it has no uri, and is not a GLB's binary chunk");
    }
    size_t promised = 0;
    if (!tum_gltf_size(gltf, object, "byteLength", &promised)) return false;
    return promised <= buffer->bytes.size ||
           tum_gltf_refuse(gltf, object, "it is cut short: its byteLength is %zu, and it has %zu bytes", promised,
                           buffer->bytes.size);
}

bool tum_gltf_view(tum_gltf *gltf, tum_gltf_object object, tum_bytes *bytes, size_t *stride) {
    tum_gltf_object view, source;
    size_t view_offset = 0;
    size_t view_size = 0;
    size_t view_stride = 0;
    size_t offset = 0;
    if (!tum_gltf_follow(gltf, object, "bufferView", "bufferViews", &view) ||
        !tum_gltf_follow(gltf, view, "buffer", "buffers", &source) ||
        !tum_gltf_size(gltf, view, "byteOffset", &view_offset) ||
        !tum_gltf_size(gltf, view, "byteLength", &view_size) ||
        !tum_gltf_size(gltf, view, "byteStride", &view_stride) || !tum_gltf_size(gltf, object, "byteOffset", &offset))
        return false;
    tum_gltf_buffer *buffer = &gltf->buffers[source.index];
    if (!buffer->bytes.data && !load_buffer(gltf, source, buffer)) return false;
    if (view_offset + view_size > buffer->bytes.size)
        return tum_gltf_refuse(gltf, view, "it runs past the end of buffers[%zu]", source.index);
    if (offset > view_size)
        return tum_gltf_refuse(gltf, object, "it starts past the end of bufferViews[%zu]", view.index);
    *bytes = (tum_bytes){.data = buffer->bytes.data + view_offset + offset, .size = view_size - offset};
    if (view_stride) *stride = view_stride;
    return true;
}
