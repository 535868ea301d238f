#include "clients/c/command.h"

#include "clients/c/support.h"

tum_command *tum_command_copy(const tum_command *command) {
    size_t method_size = strlen(command->method) + 1;
    tum_command *copy = tum_client_realloc(NULL, 1, sizeof *copy + method_size + command->params_size);
    char *method = (char *)(copy + 1);
    *copy = *command;
    copy->method = memcpy(method, command->method, method_size);
    copy->params = memcpy(method + method_size, command->params, command->params_size);
    return copy;
}

void tum_commands_push(tum_command_queue *queue, tum_command *command) {
    command->next = NULL;
    if (queue->last)
        queue->last->next = command;
    else
        queue->first = command;
    queue->last = command;
    queue->count++;
    queue->bytes += command->params_size;
}

tum_command *tum_commands_pop(tum_command_queue *queue) {
    tum_command *command = queue->first;
    if (!command) return NULL;
    queue->first = command->next;
    if (!queue->first) queue->last = NULL;
    queue->count--;
    queue->bytes -= command->params_size;
    return command;
}

void tum_commands_prepend(tum_command_queue *queue, tum_command_queue *front) {
    if (!front->last) return;
    front->last->next = queue->first;
    if (!queue->last) queue->last = front->last;
    queue->first = front->first;
    queue->count += front->count;
    queue->bytes += front->bytes;
    *front = (tum_command_queue){0};
}

void tum_commands_fail(tum_command_queue *queue, const tum_client_error *error) {
    for (tum_command *command; (command = tum_commands_pop(queue));) {
        if (command->reply) command->reply(command->user, NULL, error);
        free(command);
    }
}
