/* Plays the script that script.py writes: a line for each answer, "card key from_s status cost_us hex". */
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum { HANG = -1, CRASH = -2, LIBRARY = -1 };

typedef struct {
    int card, status;
    char key[48];
    double from_s, cost_us;
    size_t size;
    unsigned char *data;
} Answer;

static Answer *answers;
static size_t answer_count;
static double started_s, fixed_s = -1;

/* For tests that load the library into their own process and keep the clock themselves. */
void standin_set_time(double t_s) { fixed_s = t_s; }

static double monotonic_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static double script_time(void) { return fixed_s >= 0 ? fixed_s : monotonic_s() - started_s; }

/* The script's clock starts with the first process to load it, and runs on through restarts. */
static void start_clock(const char *script) {
    char path[4096];
    snprintf(path, sizeof path, "%s.started", script);
    int file = open(path, O_RDWR | O_CREAT, 0600);
    if (read(file, &started_s, sizeof started_s) != sizeof started_s) {
        started_s = monotonic_s();
        if (write(file, &started_s, sizeof started_s) < 0) abort();
    }
    close(file);
}

static int nibble(char digit) { return digit <= '9' ? digit - '0' : digit - 'a' + 10; }

static void load_script(const char *variable) {
    FILE *file = fopen(getenv(variable), "r");
    char *line = NULL;
    size_t length = 0, room = 0;
    for (answer_count = 0; getline(&line, &length, file) > 0; answer_count++) {
        if (answer_count == room) answers = realloc(answers, (room = 2 * room + 256) * sizeof *answers);
        Answer *a = &answers[answer_count];
        int end;
        sscanf(line, "%d %47s %lf %d %lf x%n", &a->card, a->key, &a->from_s, &a->status, &a->cost_us, &end);
        a->size = strlen(line + end) / 2;
        a->data = calloc(a->size + 64, 1);
        for (size_t i = 0; i < a->size; i++)
            a->data[i] = nibble(line[end + 2 * i]) * 16 + nibble(line[end + 2 * i + 1]);
    }
    free(line);
    fclose(file);
    start_clock(getenv(variable));
}

/* The answer in force now. The lines are sorted by card, key and time. */
static const Answer *find(int card, const char *key) {
    double now = script_time();
    size_t low = 0, high = answer_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const Answer *a = &answers[middle];
        int order = a->card != card ? a->card - card : strcmp(a->key, key);
        if (order < 0 || (order == 0 && a->from_s <= now)) low = middle + 1; else high = middle;
    }
    const Answer *a = low ? &answers[low - 1] : NULL;
    return a && a->card == card && !strcmp(a->key, key) ? a : NULL;
}

/* Returns the call's status. A card's "*" answer, while it is a fault, replaces all of its others. */
static int ask(int card, const char *key, int unsupported, const Answer **found) {
    const Answer *a = find(card, "*");
    if (!a || !a->status) a = find(card, key);
    if (!a) return unsupported;
    while (a->status == HANG) pause();
    if (a->status == CRASH) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        raise(SIGSEGV);
    }
    /* Spinning charges the whole cost to the caller's CPU time, which is the worst case. */
    if (a->cost_us > 0)
        for (double end = monotonic_s() + a->cost_us / 1e6; monotonic_s() < end;) {}
    *found = a;
    return a->status;
}

/* Handles are card numbers plus one. ASK leaves the answer in `a`, or returns the error. */
#define HANDLE(card) ((void *)(intptr_t)((card) + 1))
#define CARD(handle) ((int)(intptr_t)(handle) - 1)
#define ASK(card, ...)                                   \
    const Answer *a;                                     \
    {                                                    \
        char key[48];                                    \
        snprintf(key, sizeof key, __VA_ARGS__);          \
        int status = ask(card, key, NOT_SUPPORTED, &a);  \
        if (status) return status;                       \
    }
#define NUMBER(index) (((const int64_t *)a->data)[index])
