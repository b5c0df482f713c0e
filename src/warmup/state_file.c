#include "warmup/state_file.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/memory.h"
#include "protocol/codec.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static constexpr char HEADER[] = "seawall state 1\n";
static constexpr size_t MAX_RECORDS_SIZE = 64 << 20;

struct state_file {
    struct event_loop *loop;
    bool is_writing;
    /* A periodic write may still be running when the final one starts. */
    pthread_mutex_t write_lock;
    bool has_final_content;
    int last_write_error;
};

/* One read or write. */
struct file_operation {
    struct state_file *file;
    char *path;
    struct buffer content;
    int error;
    state_file_callback *on_read;
    void *context;
};

void state_record_append(struct buffer *records, const struct state_record *record)
{
    if (buffer_size(records) > MAX_RECORDS_SIZE)
        return;
    buffer_add_byte(records, record->kind);
    wire_add_string(records, record->prefix_name.data);
    wire_add_u64(records, record->last_used_at);
    wire_add_value(records, record->serialized_request);
}

bool state_record_take(struct bytes *records, struct state_record *record)
{
    struct cursor cursor = cursor_from_bytes(*records);
    record->kind = cursor_read_byte(&cursor);
    record->prefix_name = cursor_read_string(&cursor);
    uint64_t last_used_at = cursor_read_u64(&cursor);
    int64_t now = clock_wall();
    record->last_used_at = last_used_at < (uint64_t)now ? (int64_t)last_used_at : now;
    record->serialized_request = cursor_read_bytes(&cursor, cursor_read_u32(&cursor));
    *records = cursor.rest;
    return !cursor.failed;
}

struct state_file *state_file_new(struct event_loop *loop)
{
    struct state_file *file = memory_new(sizeof *file);
    file->loop = loop;
    pthread_mutex_init(&file->write_lock, nullptr);
    return file;
}

static struct file_operation *create_operation(struct state_file *file, const char *path)
{
    struct file_operation *operation = memory_new(sizeof *operation);
    *operation = (struct file_operation){.file = file, .path = memory_copy_string(path)};
    return operation;
}

static void free_operation(struct file_operation *operation)
{
    buffer_free(&operation->content);
    free(operation->path);
    free(operation);
}

static void read_content(void *argument)
{
    struct file_operation *operation = argument;
    operation->error = buffer_read_file(&operation->content, operation->path, 2 * MAX_RECORDS_SIZE);
}

/* Returns nullptr, or why the content is unusable. */
static const char *extract_records(struct bytes content, struct bytes *records)
{
    struct cursor cursor = cursor_from_bytes(content);
    if (!bytes_equal_string(cursor_read_bytes(&cursor, strlen(HEADER)), HEADER))
        return "it is no state file of this version";
    struct bytes body = cursor_read_bytes(&cursor, cursor.rest.size - sizeof(uint64_t));
    if (cursor_read_u64(&cursor) != hash_stable(body, 0) || cursor.failed)
        return "it is damaged";
    *records = body;
    return nullptr;
}

static void on_content_read(void *argument)
{
    struct file_operation *operation = argument;
    struct bytes records = bytes_from_string("");
    const char *error = operation->error
                            ? strerror(operation->error)
                            : extract_records(buffer_bytes(&operation->content), &records);
    if (error && operation->error != ENOENT)
        log_warning("ignoring the state file %s: %s", operation->path, error);
    operation->on_read(operation->context, records);
    free_operation(operation);
}

void state_file_read(struct state_file *file, const char *path, state_file_callback *on_read,
                     void *context)
{
    struct file_operation *operation = create_operation(file, path);
    operation->on_read = on_read;
    operation->context = context;
    event_loop_offload(file->loop, read_content, on_content_read, operation);
}

/* Returns 0 or an errno. mkostemp creates the file with mode 0600, and follows no link. */
static int replace_file(const char *path, struct bytes content)
{
    char *temporary_path = memory_format("%s.XXXXXX", path);
    int descriptor = mkostemp(temporary_path, O_CLOEXEC);
    if (descriptor < 0) {
        free(temporary_path);
        return errno;
    }
    ssize_t size = 0;
    while (content.size > 0 && (size = write(descriptor, content.data, content.size)) > 0)
        content = bytes_skip(content, size);
    bool is_replaced =
        content.size == 0 && fsync(descriptor) == 0 && rename(temporary_path, path) == 0;
    int error = is_replaced ? 0 : errno;
    if (error)
        unlink(temporary_path);
    close(descriptor);
    free(temporary_path);
    return error;
}

static struct file_operation *create_write(struct state_file *file, const char *path,
                                           struct bytes records)
{
    struct file_operation *operation = create_operation(file, path);
    buffer_add_text(&operation->content, HEADER);
    buffer_add_bytes(&operation->content, records);
    wire_add_u64(&operation->content, hash_stable(records, 0));
    return operation;
}

static void write_content(struct file_operation *operation, bool is_final)
{
    struct state_file *file = operation->file;
    pthread_mutex_lock(&file->write_lock);
    int error = file->has_final_content
                    ? 0
                    : replace_file(operation->path, buffer_bytes(&operation->content));
    if (error && error != file->last_write_error)
        log_warning("cannot write the state file %s: %s", operation->path, strerror(error));
    file->last_write_error = error;
    file->has_final_content |= is_final;
    pthread_mutex_unlock(&file->write_lock);
}

static void write_periodic_content(void *operation)
{
    write_content(operation, false);
}

static void on_content_written(void *argument)
{
    struct file_operation *operation = argument;
    operation->file->is_writing = false;
    free_operation(operation);
}

void state_file_write(struct state_file *file, const char *path, struct bytes records)
{
    if (file->is_writing)
        return;
    file->is_writing = true;
    event_loop_offload(file->loop, write_periodic_content, on_content_written,
                       create_write(file, path, records));
}

void state_file_write_final(struct state_file *file, const char *path, struct bytes records)
{
    struct file_operation *operation = create_write(file, path, records);
    write_content(operation, true);
    free_operation(operation);
}
