#include "config.h"

#include <errno.h>
#include <ini.h>
#include <inttypes.h>
#include <string.h>

#include "base/io.h"
#include "base/log.h"
#include "base/options.h"
#include "base/units.h"
#include "privileges.h"

#define DEFAULT_FILE "/etc/lookback.conf"
#define FILE_SIZE_MAX (64 * KIB)
#define SECTION "lookbackd"
#define BLANKS " \t\r"

/* A setting's type is its parser. Paths are copied, since the file's text does not last. */
static const char *parse_path(const char *text, void *field) {
    free(*(char **)field);
    *(char **)field = xstrdup(text);
    return *text ? NULL : "a path is needed";
}

static const char *parse_duration(const char *text, void *field) {
    return duration_parse(text, field);
}

static const char *parse_age(const char *text, void *field) {
    if (strcasecmp(text, "auto") != 0)
        return duration_parse(text, field);
    *(int64_t *)field = AFTER_AUTO;
    return NULL;
}

static const char *parse_switch(const char *text, void *field) {
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};
    for (size_t i = 0; i < LENGTH(words); i++)
        if (!strcasecmp(text, words[i])) {
            *(bool *)field = i & 1;
            return NULL;
        }
    return "not yes or no";
}

/* A flag, and the key of the same name. */
struct setting {
    const char *name;
    const char *placeholder;
    const char *(*parse)(const char *text, void *field);
    size_t offset;
    const char *initial;  /* NULL leaves the field zero */
    uint64_t least, most; /* no bounds if `most` is 0 */
    const char *help;
};

#define FIELD(name) offsetof(struct config, name)

static const struct setting settings[] = {
    {"state-dir", "DIR", parse_path, FIELD(state_dir), "/var/lib/lookback", 0, 0,
     "where profiles are kept"},
    {"socket", "PATH", parse_path, FIELD(socket), "/run/lookback/socket", 0, 0,
     "where lookback connects"},
    {"cgroup", "PATH", parse_path, FIELD(cgroup), NULL, 0, 0,
     "record only this cgroup v2 directory (the whole host)"},
    {"frequency", "HZ", option_number, FIELD(frequency_hz), "99", 1, 10000,
     "CPU samples a second on each CPU"},
    {"window", "DURATION", parse_duration, FIELD(window_ns), "10s", NS_PER_S, 5 * NS_PER_MINUTE,
     "how often counts are written"},
    {"retain", "DURATION", parse_duration, FIELD(retain_ns), "7d", NS_PER_S, 3650 * NS_PER_DAY,
     "how long history is kept"},
    {"max-size", "SIZE", option_size, FIELD(max_size_bytes), NULL, 64 * KIB, UINT64_MAX,
     "the most disk to use (64M a CPU, at least 1G)"},
    {"faults", "yes|no", parse_switch, FIELD(faults), "yes", 0, 0, "record page-fault stacks"},
    {"targets", "yes|no", parse_switch, FIELD(targets), "yes", 0, 0,
     "store the addresses, paths and locks of waits"},
    {"wait-budget", "N", option_number, FIELD(wait_budget), "50", 1, 100000,
     "waits unwound a second on each CPU"},
    {"count-entries", "N", option_number, FIELD(count_entries), "0", 0, 1 << 24,
     "size of the kernel's count maps; 0 suits the CPU count"},
    {"unwind-size", "SIZE", option_size, FIELD(unwind_size_bytes), "0", 0, 2 * GIB,
     "most memory for unwind tables; 0 suits the host"},
    {"compact-length", "DURATION", parse_duration, FIELD(compaction[0].length_ns), "5m", 0,
     NS_PER_DAY, "windows are gathered into files this long"},
    {"compact-after", "DURATION", parse_duration, FIELD(compaction[0].after_ns), "0s", 0, 0,
     "once they are this old"},
    {"coarsen-length", "DURATION", parse_duration, FIELD(compaction[1].length_ns), "1h", 0,
     NS_PER_DAY, "those are gathered into files this long"},
    {"coarsen-after", "DURATION", parse_age, FIELD(compaction[1].after_ns), "auto", 0, 0,
     "and lose their times at this age; auto: only for room"},
    {"coarsen-step", "DURATION", parse_duration, FIELD(compaction[1].resolution_ns), "1m", 0,
     NS_PER_DAY, "they then have weights for each step of this length"},
};

static void help_print(void) {
    puts("Usage: lookbackd [OPTION]...\n"
         "Record where every thread spends its time, running or waiting, for lookback(1).\n\n"
         "  --config FILE               read settings from FILE (" DEFAULT_FILE ")\n"
         "  --check                     test this host and the settings, then exit\n"
         "  -h, --help                  show this help\n"
         "  --version                   show the version\n\n"
         "Settings, with their defaults. Each is also a key in the file; a flag wins.");
    for (const struct setting *setting = settings; setting < settings + LENGTH(settings);
         setting++) {
        printf("  --%s %-*s%s", setting->name, 25 - (int)strlen(setting->name),
               setting->placeholder, setting->help);
        if (setting->initial)
            printf(" (%s)", setting->initial);
        putchar('\n');
    }
}

static struct unit_text bound_text(const struct setting *setting, uint64_t bound) {
    if (setting->parse == parse_duration)
        return duration_text((int64_t)bound);
    if (setting->parse == option_size)
        return size_text(bound);
    struct unit_text number;
    snprintf(number.text, sizeof(number.text), "%" PRIu64, bound);
    return number;
}

/* `place` starts the error message: "--" for a flag, "FILE:LINE: " for a key. */
static int setting_apply(const struct setting *setting, const char *value, const char *place,
                         struct config *config) {
    void *field = (char *)config + setting->offset;
    const char *fault = setting->parse(value, field);
    if (fault)
        return log_refusal(-EINVAL, "%s%s \"%s\": %s", place, setting->name, value, fault);
    if (!setting->most)
        return 0;

    uint64_t amount = *(uint64_t *)field;
    if (amount >= setting->least && amount <= setting->most)
        return 0;
    bool low = amount < setting->least;
    return log_refusal(-ERANGE, "%s%s \"%s\": must be at %s %s", place, setting->name, value,
                       low ? "least" : "most",
                       bound_text(setting, low ? setting->least : setting->most).text);
}

struct config_file {
    const char *path;
    char *rest; /* the text not yet read */
    unsigned line;
    bool failed; /* and the reason is logged */
    struct config *config;
};

/* Hands inih each line without its indentation, which it would take for a continuation, and without
 * a # comment, which it knows only at the start of a line. */
static char *file_read_line(char *line, int size, void *context) {
    struct config_file *file = context;
    if (file->failed || !file->rest)
        return NULL;
    bool crlf = !strncmp(file->rest + strcspn(file->rest, "\r\n"), "\r\n", 2);
    char *text = strsep(&file->rest, crlf ? "\n" : "\r\n");
    file->line++;
    text += strspn(text, BLANKS);
    for (char *at = text; (at = strpbrk(at, "#;")); at++)
        if (at == text || strchr(BLANKS, at[-1])) {
            *at = '\0';
            break;
        }
    if (snprintf(line, size, "%s", text) < size)
        return line;
    log_error("%s:%u: the line is longer than %d bytes", file->path, file->line, size - 1);
    file->failed = true;
    return NULL;
}

static int file_apply_key(const struct config_file *file, const char *section, const char *key,
                          const char *value) {
    AUTO_FREE char *place = xasprintf("%s:%u: ", file->path, file->line);
    if (*section && strcasecmp(section, SECTION) != 0)
        return log_refusal(-EINVAL, "%s\"%s\" is in the unknown section [%s]; use [" SECTION "]",
                           place, key, section);

    size_t length = strlen(value);
    bool quoted = length >= 2 && strchr("\"'", *value) && value[length - 1] == *value;
    AUTO_FREE char *bare = quoted ? xasprintf("%.*s", (int)length - 2, value + 1) : xstrdup(value);
    AUTO_FREE char *name = xstrdup(key);
    for (char *at = name; (at = strchr(at, '_'));)
        *at = '-';
    for (size_t i = 0; i < LENGTH(settings); i++)
        if (!strcasecmp(name, settings[i].name))
            return setting_apply(&settings[i], bare, place, file->config);
    return log_refusal(-EINVAL, "%sunknown key \"%s\" (lookbackd --help lists them)", place, key);
}

static int file_on_key(void *context, const char *section, const char *key, const char *value) {
    struct config_file *file = context;
    file->failed = file_apply_key(file, section, key, value) < 0;
    return !file->failed;
}

/* With no `named` file, reads the default one if it exists. */
static int file_apply(const char *named, struct config *config) {
    const char *path = named ?: DEFAULT_FILE;
    AUTO_FCLOSE FILE *stream = fopen(path, "re");
    if (!stream)
        return !named && errno == ENOENT ? 0 : log_errno(-errno, "cannot open %s", path);
    AUTO_BUFFER text = {0};
    int error = io_read_all(fileno(stream), FILE_SIZE_MAX, &text);
    if (error == -EFBIG)
        return log_refusal(error, "%s is larger than %s", path, size_text(FILE_SIZE_MAX).text);
    if (error < 0)
        return log_errno(error, "cannot read %s", path);
    buffer_uint(&text, 0, 1);
    if (strlen((char *)text.bytes) + 1 < text.size)
        return log_refusal(-EINVAL, "%s holds NUL bytes: save it as UTF-8 text", path);

    struct config_file file = {.path = path, .rest = (char *)text.bytes, .config = config};
    int bad_line = ini_parse_stream(file_read_line, &file, file_on_key, &file);
    if (bad_line && (!file.failed || bad_line < (int)file.line))
        log_error("%s:%d: expected \"key = value\"", path, bad_line);
    config->file = xstrdup(path);
    return bad_line || file.failed ? -EINVAL : 0;
}

struct flags {
    const char *file;
    const char *values[LENGTH(settings)];
    bool check, help, version;
};

/* A setting's flag is applied after the file. */
static const char *value_keep(const char *text, void *target) {
    *(const char **)target = text;
    return NULL;
}

/* Returns what config_parse() does. */
static int flags_parse(int argc, char **argv, struct flags *flags) {
    const struct option_spec plain[] = {
        {"config", 0, "FILE", value_keep, &flags->file, NULL},
        {"check", 0, NULL, option_flag, &flags->check, NULL},
        {"help", 'h', NULL, option_flag, &flags->help, NULL},
        {"version", 0, NULL, option_flag, &flags->version, NULL},
        {0},
    };
    struct option_spec values[LENGTH(settings) + 1] = {0};
    for (size_t i = 0; i < LENGTH(settings); i++)
        values[i] = (struct option_spec){
            settings[i].name, 0, settings[i].placeholder, value_keep, &flags->values[i], NULL};
    int first =
        options_parse((const struct option_spec *[]){plain, values, NULL}, NULL, false, argc, argv);
    if (flags->help)
        help_print();
    else if (flags->version)
        puts("lookbackd " LOOKBACK_VERSION);
    else if (first >= 0 && first < argc)
        return log_refusal(-EINVAL, "unexpected argument \"%s\" (queries go to lookback)",
                           argv[first]);
    return flags->help || flags->version ? 1 : MIN(first, 0);
}

void config_set_defaults(struct config *config) {
    config->max_size_bytes = MAX(GIB, 64 * MIB * sysconf(_SC_NPROCESSORS_ONLN));
    for (size_t i = 0; i < LENGTH(settings); i++)
        if (settings[i].initial)
            setting_apply(&settings[i], settings[i].initial, "default ", config);
}

int config_parse(int argc, char **argv, struct config *ret) {
    struct flags flags = {0};
    int result = flags_parse(argc, argv, &flags);
    if (result)
        return result;

    AUTO_CONFIG config = {.check = flags.check};
    config_set_defaults(&config);
    result = file_apply(flags.file, &config);
    for (size_t i = 0; i < LENGTH(settings) && !result; i++)
        if (flags.values[i])
            result = setting_apply(&settings[i], flags.values[i], "--", &config);
    if (result)
        return result;

    if (config.retain_ns < config.window_ns)
        return log_refusal(-EINVAL, "retain (%s) is shorter than one window (%s)",
                           duration_text(config.retain_ns).text,
                           duration_text(config.window_ns).text);
    *ret = config;
    config = (struct config){0};
    return 0;
}

struct capture_options config_capture_options(const struct config *config) {
    return (struct capture_options){
        .cgroup = config->cgroup,
        .frequency_hz = config->frequency_hz,
        /* It cannot change while the programs are loaded. */
        .kernel_frames = sysctl_number("kernel/perf_event_max_stack", KERNEL_FRAMES_MAX),
        .faults = config->faults,
        .wait_budget = config->wait_budget,
        .count_entries = config->count_entries,
        .table_bytes = config->unwind_size_bytes,
    };
}

void config_clear(struct config *config) {
    free(config->file);
    free(config->state_dir);
    free(config->socket);
    free(config->cgroup);
    *config = (struct config){0};
}
