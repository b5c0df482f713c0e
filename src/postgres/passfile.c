#include "postgres/passfile.h"

#include "base/memory.h"
#include "postgres/authentication.h"

#include <errno.h>
#include <fcntl.h>
#include <pg_config_manual.h>
#include <sys/stat.h>
#include <unistd.h>

struct passfile_entry {
    char *role; /* nullptr for the wildcard */
    char *password;
};

struct passfile {
    struct passfile_entry *entries;
    size_t entry_count;
    const char *error;
};

/* Removes the escapes of the field at *rest in place, and returns it. Advances *rest past the
 * field's colon, or sets it to nullptr if there is none. */
static char *consume_field(char **rest)
{
    char *field = *rest, *input = field, *output = field;
    for (; *input && *input != ':'; input++) {
        if (*input == '\\' && input[1])
            input++;
        *output++ = *input;
    }
    *rest = *input ? input + 1 : nullptr;
    *output = '\0';
    return field;
}

/* A nullptr `pattern` is the wildcard. */
static bool matches_pattern(const char *pattern, const char *value)
{
    return !pattern || strcmp(pattern, value) == 0;
}

/* All hosts of a conninfo are replicas of one cluster, and so share their passwords. */
static bool matches_server(const struct server_options *options, const char *host_pattern,
                           const char *port_pattern)
{
    for (size_t i = 0; i < options->host_count; i++) {
        const struct server_host *host = &options->hosts[i];
        const char *name = strcmp(host->name, DEFAULT_PGSOCKET_DIR) == 0 ? "localhost" : host->name;
        if (matches_pattern(host_pattern, name) && matches_pattern(port_pattern, host->port))
            return true;
    }
    return false;
}

static void parse_line(struct passfile *passfile, const struct server_options *options, char *line)
{
    for (size_t size = strlen(line); size > 0 && line[size - 1] == '\r'; size--)
        line[size - 1] = '\0';
    if (*line == '#')
        return;
    enum {
        HOST,
        PORT,
        DATABASE,
        ROLE,
        PATTERN_COUNT
    };
    const char *patterns[PATTERN_COUNT];
    for (size_t i = 0; i < PATTERN_COUNT; i++) {
        bool is_wildcard = strncmp(line, "*:", 2) == 0;
        const char *field = consume_field(&line);
        patterns[i] = is_wildcard ? nullptr : field;
        if (!line)
            return;
    }
    if (matches_server(options, patterns[HOST], patterns[PORT]) &&
        matches_pattern(patterns[DATABASE], options->database))
        *ARRAY_PUSH(passfile->entries, passfile->entry_count) = (struct passfile_entry){
            .role = patterns[ROLE] ? memory_copy_string(patterns[ROLE]) : nullptr,
            .password = memory_copy_string(consume_field(&line))};
}

/* Reads into one block, without stdio, so that no copy of the content remains unwiped. */
static void parse_file(struct passfile *passfile, const struct server_options *options, int file,
                       size_t size)
{
    char *content = memory_new(size + 1);
    if (read(file, content, size) < 0)
        passfile->error = strerrordesc_np(errno);
    for (char *rest = content; rest;)
        parse_line(passfile, options, strsep(&rest, "\n"));
    explicit_bzero(content, size);
    free(content);
}

struct passfile *passfile_read(const struct server_options *options)
{
    struct passfile *passfile = memory_new(sizeof *passfile);
    int file = open(options->passfile, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) {
        passfile->error = errno == ENOENT || errno == ENOTDIR ? nullptr : strerrordesc_np(errno);
        return passfile;
    }
    struct stat status;
    if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode))
        passfile->error = "it is not a regular file";
    else if (status.st_mode & (S_IRWXG | S_IRWXO))
        passfile->error = "it has group or world access; permissions should be 0600 or less";
    else
        parse_file(passfile, options, file, status.st_size);
    close(file);
    return passfile;
}

void passfile_free(struct passfile *passfile)
{
    if (!passfile)
        return;
    for (size_t i = 0; i < passfile->entry_count; i++) {
        free(passfile->entries[i].role);
        secret_free(passfile->entries[i].password);
    }
    free(passfile->entries);
    free(passfile);
}

const char *passfile_get_error(const struct passfile *passfile)
{
    return passfile->error;
}

const char *passfile_find_password(const struct passfile *passfile, const char *role)
{
    for (size_t i = 0; i < passfile->entry_count; i++) {
        const struct passfile_entry *entry = &passfile->entries[i];
        if (matches_pattern(entry->role, role))
            return *entry->password ? entry->password : nullptr;
    }
    return nullptr;
}

static bool are_equal_or_null(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool passfile_equal(const struct passfile *a, const struct passfile *b)
{
    bool is_equal = a->entry_count == b->entry_count && are_equal_or_null(a->error, b->error);
    for (size_t i = 0; is_equal && i < a->entry_count; i++)
        is_equal = are_equal_or_null(a->entries[i].role, b->entries[i].role) &&
                   are_equal_or_null(a->entries[i].password, b->entries[i].password);
    return is_equal;
}

void passfile_format_line(struct buffer *out, const char *role)
{
    buffer_add_text(out, "*:*:*:");
    for (const char *character = role; *character; character++) {
        if (strchr(":\\*", *character))
            buffer_add_byte(out, '\\');
        buffer_add_byte(out, *character);
    }
    buffer_add_text(out, ":PASSWORD");
}
