/*
 * Parses and formats numbers with units. Units are case-insensitive, and size units are powers of
 * 1024.
 */
#include "config/parse_units.h"

#include "base/clock.h"
#include "base/memory.h"
#include "config/config.h"
#include "config/suggestion.h"

#include <assert.h>
#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"
#define BLANKS " \t"

struct unit {
    double factor;
    const char *names[7];
};

struct quantity {
    const char *description;
    const struct unit *units; /* terminated by a zero factor; nullptr for a plain integer */
    bool allows_compound;     /* as in 1h30m */
};

static const struct unit time_units[] = {
    {SECOND, {"s", "sec", "secs", "second", "seconds"}},
    {MILLISECOND, {"ms", "msec", "millisecond", "milliseconds"}},
    {60.0 * SECOND, {"m", "min", "mins", "minute", "minutes"}},
    {3600.0 * SECOND, {"h", "hr", "hrs", "hour", "hours"}},
    {86400.0 * SECOND, {"d", "day", "days"}},
    {.factor = 0},
};

static const struct unit size_units[] = {
    {0x1p20, {"MB", "MiB", "M"}}, {0x1p10, {"kB", "KiB", "k"}}, {0x1p30, {"GB", "GiB", "G"}},
    {0x1p40, {"TB", "TiB", "T"}}, {1, {"B", "byte", "bytes"}},  {.factor = 0},
};

static const struct unit ratio_units[] = {{0.01, {"%", "percent"}}, {.factor = 0}};

static const struct quantity count_quantity = {"a whole number in plain digits", nullptr, false};
static const struct quantity duration_quantity = {"a duration such as 250ms, 30s, 5m, 2h or 1d",
                                                  time_units, true};
static const struct quantity size_quantity = {"a size such as 512kB, 256MB or 2GB", size_units,
                                              false};
static const struct quantity ratio_quantity = {"a percentage such as 20%", ratio_units, false};
static const struct quantity jitter_quantity = {
    "a percentage such as 20%, or a duration such as 30s", time_units, true};

static char *find_unit(const struct quantity *quantity, const char *name, double *factor)
{
    struct suggestion suggestion = {.typed = name};
    for (const struct unit *unit = quantity->units; unit->factor > 0; unit++) {
        for (const char *const *known = unit->names; *known; known++) {
            suggestion_add_candidate(&suggestion, *known);
            if (suggestion.distance == 0) {
                *factor = unit->factor;
                return nullptr;
            }
        }
    }
    if (suggestion_is_close(&suggestion))
        return memory_format("unknown unit \"%s\"; did you mean \"%s\"?", name, suggestion.nearest);
    return memory_format("unknown unit \"%s\"; expected %s", name, quantity->description);
}

static char *format_syntax_error(const struct quantity *quantity, const char *text)
{
    return memory_format("\"%s\" is not %s", text, quantity->description);
}

/* Consumes a decimal number from `text`. Signs, exponents and digit grouping are not accepted. */
static bool consume_number(const char **text, bool is_integer, double *number)
{
    size_t size = strspn(*text, DIGITS);
    if (!is_integer && (*text)[size] == '.' && strspn(*text + size + 1, DIGITS) > 0)
        size += 1 + strspn(*text + size + 1, DIGITS);
    char *digits = memory_copy(*text, size);
    *number = strtod(digits, nullptr);
    free(digits);
    *text += size + strspn(*text + size, BLANKS);
    return size > 0;
}

static char *consume_unit(const struct quantity *quantity, const char **text, double *factor)
{
    size_t size = strcspn(*text, DIGITS BLANKS);
    char *name = memory_copy(*text, size);
    char *error = find_unit(quantity, name, factor);
    free(name);
    *text += size + strspn(*text + size, BLANKS);
    return error;
}

static char *read_amount(const struct quantity *quantity, const char *text, double *amount)
{
    const char *rest = text;
    *amount = 0;
    do {
        double number, factor = 1;
        if (!consume_number(&rest, !quantity->units, &number) ||
            (*rest && strchr(".,_" DIGITS, *rest)))
            return format_syntax_error(quantity, text);
        if (quantity->units && !*rest && number > 0)
            return memory_format("\"%s\" needs a unit; expected %s", text, quantity->description);
        char *error = quantity->units && *rest ? consume_unit(quantity, &rest, &factor) : nullptr;
        if (error)
            return error;
        *amount += number * factor;
    } while (*rest && quantity->allows_compound);
    return *rest ? format_syntax_error(quantity, text) : nullptr;
}

static double parse_bound(const struct quantity *quantity, const char *text)
{
    double amount;
    char *error = read_amount(quantity, text, &amount);
    assert(!error);
    return amount;
}

/* On failure `amount` is 0, so that it always fits its field. */
static char *read_bounded(const struct option_spec *option, const struct quantity *quantity,
                          const char *text, double *amount)
{
    double found;
    char *error = read_amount(quantity, text, &found);
    if (!error && (found < parse_bound(quantity, option->minimum) ||
                   found > parse_bound(quantity, option->maximum)))
        error = memory_format("%s is out of range; expected %s to %s", text, option->minimum,
                              option->maximum);
    *amount = error ? 0 : found;
    return error;
}

static char *parse_count(const struct option_spec *option, const char *text, void *field)
{
    double amount;
    char *error = read_bounded(option, &count_quantity, text, &amount);
    *(unsigned *)field = (unsigned)amount;
    return error;
}

static char *parse_duration(const struct option_spec *option, const char *text, void *field)
{
    double amount;
    char *error = read_bounded(option, &duration_quantity, text, &amount);
    *(int64_t *)field = llround(amount);
    return error;
}

static char *parse_size(const struct option_spec *option, const char *text, void *field)
{
    double amount;
    char *error = read_bounded(option, &size_quantity, text, &amount);
    *(size_t *)field = (size_t)amount;
    return error;
}

static char *parse_ratio(const struct option_spec *option, const char *text, void *field)
{
    return read_bounded(option, &ratio_quantity, text, field);
}

static char *parse_jitter(const struct option_spec *option, const char *text, void *field)
{
    static const struct option_spec ratio_bounds = {.minimum = "0%", .maximum = "100%"};
    struct jitter *jitter = field;
    if (strchr(text, '%') || strcasestr(text, "percent"))
        return read_bounded(&ratio_bounds, &ratio_quantity, text, &jitter->ratio);
    double amount;
    char *error = read_bounded(option, &jitter_quantity, text, &amount);
    jitter->duration = llround(amount);
    return error;
}

static char *parse_ttl(const struct option_spec *option, const char *text, void *field)
{
    if (strcasecmp(text, "never") != 0)
        return parse_duration(option, text, field);
    *(int64_t *)field = DURATION_NEVER;
    return nullptr;
}

/* The period may be a bare unit, as in 100/s. */
static char *parse_rate(const struct option_spec *option, const char *text, void *field)
{
    static const struct option_spec count_bounds = {.minimum = "1", .maximum = "1000000000"};
    struct rate *rate = field;
    const char *slash = strchr(text, '/');
    const char *period_text = slash ? slash + 1 + strspn(slash + 1, BLANKS) : "";
    if (!*period_text)
        return memory_format("\"%s\" is not a rate such as 100/1s", text);
    char *count = memory_copy(text, slash - text);
    char *period =
        memory_format("%s%s", isalpha((unsigned char)*period_text) ? "1" : "", period_text);
    char *error = parse_count(&count_bounds, count, &rate->count);
    if (!error)
        error = parse_duration(option, period, &rate->period);
    free(count);
    free(period);
    return error;
}

/* Formats `amount` in the largest unit that divides it exactly, or else in the smallest unit. */
static void show_amount(const struct unit *units, double amount, struct buffer *text)
{
    const struct unit *largest_exact = nullptr, *smallest = units;
    for (const struct unit *unit = units; unit->factor > 0; unit++) {
        if (fmod(amount, unit->factor) == 0 &&
            (!largest_exact || unit->factor > largest_exact->factor))
            largest_exact = unit;
        if (unit->factor < smallest->factor)
            smallest = unit;
    }
    const struct unit *chosen = largest_exact ? largest_exact : smallest;
    buffer_format(text, "%.15g%s", amount / chosen->factor, amount > 0 ? chosen->names[0] : "");
}

static void show_count(const struct option_spec *option, const void *field, struct buffer *text)
{
    unsigned count = *(const unsigned *)field;
    if (count > 0 || !option->zero_keyword)
        buffer_format(text, "%u", count);
}

static void show_duration(const struct option_spec *option, const void *field, struct buffer *text)
{
    int64_t duration = *(const int64_t *)field;
    if (duration == DURATION_NEVER)
        buffer_add_text(text, "never");
    else if (duration > 0 || !option->zero_keyword)
        show_amount(time_units, (double)duration, text);
}

static void show_size(const struct option_spec *option, const void *field, struct buffer *text)
{
    size_t size = *(const size_t *)field;
    if (size > 0 || !option->zero_keyword)
        show_amount(size_units, (double)size, text);
}

static void show_ratio(const struct option_spec *, const void *field, struct buffer *text)
{
    buffer_format(text, "%.12g%%", *(const double *)field * 100);
}

static void show_jitter(const struct option_spec *option, const void *field, struct buffer *text)
{
    const struct jitter *jitter = field;
    if (jitter->ratio > 0)
        show_ratio(option, &jitter->ratio, text);
    else
        show_duration(option, &jitter->duration, text);
}

static void show_rate(const struct option_spec *option, const void *field, struct buffer *text)
{
    const struct rate *rate = field;
    if (rate->count > 0) {
        buffer_format(text, "%u/", rate->count);
        show_duration(option, &rate->period, text);
    }
}

const struct option_type type_count = {sizeof(unsigned), parse_count, .show = show_count};
const struct option_type type_duration = {sizeof(int64_t), parse_duration, .show = show_duration};
const struct option_type type_ttl = {sizeof(int64_t), parse_ttl, .show = show_duration};
const struct option_type type_size = {sizeof(size_t), parse_size, .show = show_size};
const struct option_type type_ratio = {sizeof(double), parse_ratio, .show = show_ratio};
const struct option_type type_jitter = {sizeof(struct jitter), parse_jitter, .show = show_jitter};
const struct option_type type_rate = {sizeof(struct rate), parse_rate, .show = show_rate};
