#include "tests/clients/c/fake_server.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <unistd.h>

#include "clients/c/params.h"

void fake_accept(fake_server *server, tum_client_options options) {
    *server = (fake_server){.listener = socket(AF_INET, SOCK_STREAM, 0)};
    struct sockaddr_in at = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    assert_int_equal(bind(server->listener, (struct sockaddr *)&at, sizeof at), 0);
    assert_int_equal(listen(server->listener, 1), 0);
    getsockname(server->listener, (struct sockaddr *)&at, &(socklen_t){sizeof at});
    snprintf(server->address, sizeof server->address, "127.0.0.1:%d", ntohs(at.sin_port));
    options.address = server->address;
    server->client = tum_client_open(&options, NULL);
    assert_non_null(server->client);
    server->socket = accept(server->listener, NULL, NULL);
    setsockopt(server->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

void fake_greet(fake_server *server, tum_client_options options) {
    fake_accept(server, options);
    fake_read(server);
    fake_respond(server, 1, "{protocol: 1, role: 'admin'}");
    assert_true(tum_client_is_ready(server->client));
}

void fake_finish(fake_server *server) {
    close(server->socket);
    close(server->listener);
    tum_client_close(server->client);
    tum_writer_free(&server->received);
}

void fake_write(fake_server *server, const void *bytes, size_t size) {
    uint64_t total = server->client->channel.bytes_received + size;
    assert_int_equal(write(server->socket, bytes, size), size);
    while (server->client->channel.bytes_received < total && tum_client_poll(server->client, 1)) continue;
}

static void finish_message(fake_server *server, tum_writer *message, const char *map, va_list *arguments) {
    tum_client_error error;
    if (map && !tum_params_write(message, map, arguments, 0, &error)) fail_msg("%s", error.message);
    fake_write(server, message->data, message->size);
    tum_writer_free(message);
}

void fake_respond(fake_server *server, uint64_t id, const char *result, ...) {
    tum_writer message = {0};
    tum_put_response(&message, id);
    tum_put_nil(&message);
    va_list arguments;
    va_start(arguments, result);
    finish_message(server, &message, result, &arguments);
    va_end(arguments);
}

void fake_refuse(fake_server *server, uint64_t id, tum_code code, const char *message) {
    tum_fault fault;
    tum_refuse(&fault, code, "%s", message);
    tum_writer response = {0};
    tum_put_response(&response, id);
    tum_put_fault(&response, &fault);
    tum_put_nil(&response);
    finish_message(server, &response, NULL, NULL);
}

void fake_notify(fake_server *server, const char *method, const char *params, ...) {
    tum_writer message = {0};
    tum_put_notification(&message, method);
    va_list arguments;
    va_start(arguments, params);
    finish_message(server, &message, params, &arguments);
    va_end(arguments);
}

const char *printed(const uint8_t *bytes, size_t size, size_t *used) {
    static char text[4096];
    msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    *used = 0;
    bool whole = size && msgpack_unpack_next(&unpacked, (const char *)bytes, size, used) == MSGPACK_UNPACK_SUCCESS;
    if (whole) msgpack_object_print_buffer(text, sizeof text, unpacked.data);
    msgpack_unpacked_destroy(&unpacked);
    return whole ? text : NULL;
}

static void gather(fake_server *server) {
    tum_client_poll(server->client, 0.001);
    ssize_t size = recv(server->socket, tum_writer_reserve(&server->received, 4096), 4096, MSG_DONTWAIT);
    if (size > 0) server->received.size += (size_t)size;
}

const char *fake_read(fake_server *server) {
    tum_writer *in = &server->received;
    for (int tries = 0; tries < 20000; tries++) {
        size_t used;
        const char *text = printed(in->data, in->size, &used);
        if (text) {
            in->size -= used;
            memmove(in->data, in->data + used, in->size);
            return text;
        }
        gather(server);
    }
    return "nothing";
}

bool fake_is_quiet(fake_server *server) {
    gather(server);
    gather(server);
    return !server->received.size;
}
