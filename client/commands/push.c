#include <inttypes.h>
#include <string.h>
#include <sys/utsname.h>
#include <xxhash.h>

#include "base/log.h"
#include "base/units.h"
#include "client/commands/command.h"
#include "client/push/follow.h"

static const char *checkpoint_path;
static struct pyroscope_access access_options = {.timeout_ns = 30 * NS_PER_S};
/* Pyroscope allows 4 MiB, but its rate limiter never admits more than its burst of 2 MiB. */
static struct pyroscope_options profile_options = {.max_bytes = MIB, .max_samples = 16000};
static struct push settings = {
    .directory = "/var/lib/lookback",
    .options = &profile_options,
    .backfill_ns = NS_PER_HOUR,
    .interval_ns = 5 * NS_PER_S,
};

static const char *parse_label(const char *text, void *target) {
    return pyroscope_label_add(target, text);
}

static const char *parse_size(const char *text, void *target) {
    return size_parse(text, target) ?: *(uint64_t *)target < KIB ? "must be at least 1K" : NULL;
}

static const char *parse_count(const char *text, void *target) {
    return number_parse(text, target) ?: *(uint64_t *)target ? NULL : "must be at least 1";
}

static const struct option_spec option_specs[] = {
    {"url", 0, "URL", option_string, &access_options.url, "such as http://pyroscope:4040"},
    {"tenant", 0, "ID", option_string, &access_options.tenant, "sent as X-Scope-OrgID"},
    {"username", 0, "NAME", option_string, &access_options.username, "for basic authentication"},
    {"password-file", 0, "FILE", option_string, &access_options.password_file, "its password"},
    {"token-file", 0, "FILE", option_string, &access_options.token_file, "a bearer token"},
    {"ca-file", 0, "FILE", option_string, &access_options.ca_file,
     "trust these authorities in place of the system's"},
    {"label", 0, "NAME=VALUE", parse_label, &profile_options,
     "add a label to every profile (default: host=NAME)"},
    {"targets", 0, NULL, option_flag, &profile_options.sends_targets,
     "also send what waits were on: addresses, paths and locks"},
    {"dir", 0, "DIR", option_string, &settings.directory, "the store (default: /var/lib/lookback)"},
    {"cursor", 0, "FILE", option_string, &checkpoint_path, "where to note what has been sent"},
    {"backfill", 0, "DURATION", option_duration, &settings.backfill_ns,
     "how far back a new cursor starts (default: 1h)"},
    {"once", 0, NULL, option_flag, &settings.once, "send what the store has, and exit"},
    {"interval", 0, "DURATION", option_duration, &settings.interval_ns,
     "between looks at the store (default: 5s)"},
    {"timeout", 0, "DURATION", option_duration, &access_options.timeout_ns,
     "for one request (default: 30s)"},
    {"max-profile-size", 0, "SIZE", parse_size, &profile_options.max_bytes,
     "split larger profiles (default: 1M)"},
    {"max-profile-samples", 0, "N", parse_count, &profile_options.max_samples,
     "split profiles with more stacks (default: 16000)"},
    {0},
};

static const char *environment(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* The file of the systemd credential that goes with the options, if the unit has it. */
static char *credential_find(void) {
    const char *folder = environment("CREDENTIALS_DIRECTORY");
    if (!folder || access_options.token_file || access_options.password_file)
        return NULL;
    AUTO_FREE char *path =
        xasprintf("%s/lookback-push.%s", folder, access_options.username ? "password" : "token");
    return access(path, F_OK) == 0 ? MOVE(path) : NULL;
}

/* One for each store, server and tenant. NULL if the user has no home. */
static char *default_checkpoint_path(void) {
    AUTO_FREE char *store = realpath(settings.directory, NULL);
    AUTO_FREE char *identity = xasprintf("%s\n%s\n%s", store ?: settings.directory,
                                         access_options.url, access_options.tenant ?: "");
    const char *state = environment("XDG_STATE_HOME"), *home = environment("HOME");
    if (!state && !home)
        return NULL;
    return xasprintf("%s%s/lookback/push-%016" PRIx64 ".json", state ?: home,
                     state ? "" : "/.local/state", XXH3_64bits(identity, strlen(identity)));
}

static void host_label_add(void) {
    static char label[sizeof("host=") + sizeof(((struct utsname *)0)->nodename)];
    VECTOR_FOREACH(given, &profile_options.labels) {
        if (strcmp(given->name, "host") == 0)
            return;
    }
    struct utsname system;
    uname(&system);
    snprintf(label, sizeof(label), "host=%s", system.nodename);
    const char *problem = pyroscope_label_add(&profile_options, label);
    if (problem)
        log_warning("profiles have no label for the host: %s", problem);
}

static int push_run(const struct query *query) {
    if (!access_options.url)
        return log_refusal(ERROR_USAGE, "push needs --url, such as http://pyroscope:4040");
    if (query->debuginfo)
        return log_refusal(ERROR_USAGE, "push sends names as they were recorded: no --debuginfo");
    host_label_add();

    struct pyroscope_access access = access_options;
    AUTO_FREE char *credential = credential_find();
    if (credential)
        *(access.username ? &access.password_file : &access.token_file) = credential;
    AUTO(pyroscope_server) *server = NULL;
    int r = pyroscope_server_open(&access, &server);
    if (r < 0)
        return r == -EINVAL ? ERROR_USAGE : r;

    AUTO_FREE char *path = checkpoint_path ? xstrdup(checkpoint_path) : default_checkpoint_path();
    if (!path)
        return log_refusal(ERROR_USAGE, "there is no $HOME to keep the cursor in: give --cursor");
    AUTO(checkpoint) *checkpoint = NULL;
    r = checkpoint_open(path, &checkpoint);
    if (r < 0)
        return r;

    struct query sent = QUERY_WITH(query, .parts = query->kind_given ? 0 : PARTS_OF_KINDS);
    struct push push = settings;
    push.query = &sent;
    push.server = server;
    push.checkpoint = checkpoint;
    r = push_follow(&push);
    return r == -EACCES ? ERROR_UNAVAILABLE : r;
}

const struct command push_command = {
    .name = "push",
    .summary = "Send windows to a Pyroscope server",
    .details =
        "Follows the store and sends every kind, unless --kind names one, until it is stopped.\n"
        "It resumes where it left off. lookback-push.service runs it for the host.\n\n"
        "  lookback push --url http://pyroscope:4040 --label region=eu --no-idle\n",
    .shared = OPTIONS_KIND | OPTIONS_THREADS | OPTIONS_STACKS,
    .options = option_specs,
    .run = push_run,
};
