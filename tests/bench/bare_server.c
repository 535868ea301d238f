// The least that any server could do for tumble-load: read each client's commands and throw them away, and write it
// a snapshot of a given size 20 times a second. replication.py compares Tumble's CPU time with this program's.
//
//   bare_server SNAPSHOT_BYTES
#include <signal.h>
#include <stdio.h>
#include <uv.h>

#include "protocol/fields.h"
#include "protocol/writer.h"

enum { MOST_CLIENTS = 4096, INTERVAL_MS = 50, TICKS_PER_SNAPSHOT = 3, ENVELOPE_BYTES = 46 };

static struct client {
    uv_tcp_t socket;
    bool subscribed;
} clients[MOST_CLIENTS];
static uint32_t client_count;
static size_t padding_bytes;
static uint64_t start_ms, snapshots;
static tum_writer output;

static void send_output(struct client *to) {
    uv_try_write((uv_stream_t *)&to->socket, &(uv_buf_t){(char *)output.data, output.size}, 1);
}

// One result serves for every request that the tester makes.
static void answer(struct client *from, const msgpack_object *request) {
    const msgpack_object_str *method = &request[2].via.str;
    from->subscribed |= tum_text_is((tum_text){method->ptr, method->size}, "subscribe");
    output.size = 0;
    tum_put_response(&output, request[1].via.u64);
    tum_put_nil(&output);
    tum_open_map result = tum_begin_map(&output);
    const char *const ones[] = {"protocol", "avatar", "mass"};
    for (size_t i = 0; i < 3; i++) tum_put_uint(tum_key(result, ones[i]), 1);
    tum_put_uint(tum_key(result, "tick"), snapshots * TICKS_PER_SNAPSHOT);
    tum_put_double(tum_key(result, "time"), 1e-9 * (double)uv_hrtime());
    tum_open_map settings = tum_begin_map(tum_key(result, "settings"));
    tum_put_uint(tum_key(settings, "tick_rate"), 60);
    tum_put_map(tum_key(settings, "avatar"), 0);
    send_output(from);
}

static void give_buffer(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer) {
    static char bytes[65536];
    (void)handle;
    (void)suggested;
    *buffer = uv_buf_init(bytes, sizeof bytes);
}

// The tester's messages are small, so on loopback each read holds whole ones.
static void on_read(uv_stream_t *socket, ssize_t size, const uv_buf_t *buffer) {
    struct client *from = (struct client *)socket;
    if (size < 0) {
        from->subscribed = false;
        uv_close((uv_handle_t *)socket, NULL);
    }
    if (size <= 0 || (from->subscribed && !memmem(buffer->base, (size_t)size, "ping", 4))) return;
    msgpack_unpacked message;
    msgpack_unpacked_init(&message);
    for (size_t at = 0; msgpack_unpack_next(&message, buffer->base, (size_t)size, &at) == MSGPACK_UNPACK_SUCCESS;)
        if (message.data.via.array.size == 4) answer(from, message.data.via.array.ptr);
    msgpack_unpacked_destroy(&message);
}

static void on_connection(uv_stream_t *listener, int status) {
    if (status < 0 || client_count == MOST_CLIENTS) return;
    uv_tcp_t *socket = &clients[client_count++].socket;
    uv_tcp_init(listener->loop, socket);
    if (uv_accept(listener, (uv_stream_t *)socket) < 0) return;
    uv_tcp_nodelay(socket, 1);
    uv_read_start((uv_stream_t *)socket, give_buffer, on_read);
}

static void on_timer(uv_timer_t *timer) {
    output.size = 0;
    tum_put_notification(&output, "snapshot");
    tum_open_map snapshot = tum_begin_map(&output);
    tum_put_uint(tum_key(snapshot, "number"), ++snapshots);
    tum_put_uint(tum_key(snapshot, "tick"), snapshots * TICKS_PER_SNAPSHOT);
    tum_put_uint(tum_key(snapshot, "seq"), UINT32_MAX);
    msgpack_pack_bin(TUM_PACKER(tum_key(snapshot, "pad")), padding_bytes);
    memset(tum_writer_reserve(&output, padding_bytes), 0, padding_bytes);
    output.size += padding_bytes;
    for (uint32_t i = 0; i < client_count; i++)
        if (clients[i].subscribed) send_output(&clients[i]);
    uv_update_time(timer->loop);
    uint64_t due_ms = start_ms + (snapshots + 1) * INTERVAL_MS, now_ms = uv_now(timer->loop);
    uv_timer_start(timer, on_timer, due_ms > now_ms ? due_ms - now_ms : 1, 0);
}

int main(int argc, char **argv) {
    size_t bytes = argc == 2 ? strtoul(argv[1], NULL, 10) : 0;
    if (bytes < ENVELOPE_BYTES) {
        fprintf(stderr, "usage: bare_server SNAPSHOT_BYTES (at least %d)\n", ENVELOPE_BYTES);
        return 2;
    }
    padding_bytes = bytes - ENVELOPE_BYTES;
    signal(SIGPIPE, SIG_IGN);
    uv_loop_t *loop = uv_default_loop();
    uv_tcp_t listener;
    uv_timer_t timer;
    struct sockaddr_in address;
    if (uv_ip4_addr("127.0.0.1", 0, &address) || uv_tcp_init(loop, &listener) ||
        uv_tcp_bind(&listener, (struct sockaddr *)&address, 0) ||
        uv_listen((uv_stream_t *)&listener, MOST_CLIENTS, on_connection) ||
        uv_tcp_getsockname(&listener, (struct sockaddr *)&address, &(int){sizeof address}))
        return 1;
    printf("listening on tcp://127.0.0.1:%u\n", ntohs(address.sin_port));
    fflush(stdout);
    start_ms = uv_now(loop);
    uv_timer_init(loop, &timer);
    uv_timer_start(&timer, on_timer, INTERVAL_MS, 0);
    return uv_run(loop, UV_RUN_DEFAULT);
}
