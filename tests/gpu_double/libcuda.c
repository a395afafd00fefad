/* Stands in for NVIDIA's driver, under the real cuda-bindings. Device memory is ordinary memory.
   As on a GPU, work needs a current context and is only queued: nothing happens until someone waits. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { OK = 0, NOT_INITIALIZED = 3, INVALID_CONTEXT = 201, LAUNCH_FAILED = 719, CAPTURE_UNSUPPORTED = 900 };
typedef struct { void (*function)(void *); void *to; const void *from; size_t size; } Job;
typedef struct Queue { Job jobs[16]; int count; struct Queue *capture; } Queue;

atomic_int live_objects, graph_launches, launches_fail;
atomic_long bytes_up, bytes_down;
static int is_started;
static _Thread_local int contexts;

static int create(void **handle, size_t size, int fill) {
    if (!contexts) return INVALID_CONTEXT;
    *handle = memset(malloc(size), fill, size);
    live_objects++;
    return OK;
}
static int destroy(void *handle) { free(handle); live_objects--; return OK; }
static int add(Queue *stream, Job job) {
    if (!contexts) return INVALID_CONTEXT;
    Queue *queue = stream->capture ? stream->capture : stream;
    queue->jobs[queue->count++] = job;
    return OK;
}

int cuGetProcAddress_v2(const char *name, void **function, int version, unsigned long long flags, int *status) {
    *function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
    return OK;
}
int cuInit(unsigned flags) { is_started = 1; return OK; }
int cuDriverGetVersion(int *version) { *version = 13000; return OK; }
int cuDeviceGetCount(int *count) { *count = 1; return OK; }
int cuDeviceGet(int *device, int index) { *device = index; return is_started ? OK : NOT_INITIALIZED; }
int cuDeviceGetName(char *name, int size, int device) {
    strncpy(name, getenv("DOUBLE_GPU") ? getenv("DOUBLE_GPU") : "Double", size);
    return OK;
}
int cuDeviceGetAttribute(int *value, int attribute, int device) { *value = attribute == 75 ? 9 : 0; return OK; }
int cuDevicePrimaryCtxRetain(void **context, int device) { *context = &is_started; return OK; }
int cuCtxPushCurrent(void *context) { contexts++; return OK; }
int cuCtxPopCurrent(void **context) { return contexts-- ? OK : INVALID_CONTEXT; }
int has_context(void) { return contexts; }

int cuMemAlloc(void **address, size_t size) { return create(address, size, 0xff); }
int cuMemHostAlloc(void **address, size_t size, unsigned flags) { return create(address, size, 0xff); }
int cuStreamCreate(void **stream, unsigned flags) { return create(stream, sizeof(Queue), 0); }
int cuEventCreate(void **event, unsigned flags) { return create(event, sizeof(Queue *), 0); }
int cuMemFree(void *address) { return destroy(address); }
int cuMemFreeHost(void *address) { return destroy(address); }
int cuStreamDestroy(void *stream) { return destroy(stream); }
int cuEventDestroy(void *event) { return destroy(event); }
int cuGraphDestroy(void *graph) { return destroy(graph); }
int cuGraphExecDestroy(void *graph) { return destroy(graph); }

static void count_up(void *size) { bytes_up += (long)size; }
static void count_down(void *size) { bytes_down += (long)size; }
int cuLaunchHostFunc(Queue *stream, void (*function)(void *), void *data) {
    return add(stream, (Job){function, data});
}
int cuMemcpyHtoDAsync(void *to, const void *from, size_t size, Queue *stream) {
    return add(stream, (Job){NULL, to, from, size}) ?: add(stream, (Job){count_up, (void *)size});
}
int cuMemcpyDtoHAsync(void *to, const void *from, size_t size, Queue *stream) {
    return add(stream, (Job){NULL, to, from, size}) ?: add(stream, (Job){count_down, (void *)size});
}
int cuEventRecord(Queue **event, Queue *stream) { *event = stream; return OK; }
int cuStreamSynchronize(Queue *stream) {
    if (stream->capture) return CAPTURE_UNSUPPORTED;
    for (Job *job = stream->jobs; job < stream->jobs + stream->count; job++)
        job->function ? job->function(job->to) : (void)memcpy(job->to, job->from, job->size);
    stream->count = 0;
    return OK;
}
int cuEventSynchronize(Queue **event) { return cuStreamSynchronize(*event); }

int cuStreamBeginCapture(Queue *stream, int mode) { return create((void **)&stream->capture, sizeof(Queue), 0); }
int cuStreamEndCapture(Queue *stream, Queue **graph) { *graph = stream->capture; stream->capture = NULL; return OK; }
int cuGraphInstantiateWithFlags(Queue **copy, Queue *graph, unsigned long long flags) {
    int status = create((void **)copy, sizeof(Queue), 0);
    if (!status) **copy = *graph;
    return status;
}
int cuGraphLaunch(Queue *graph, Queue *stream) {
    if (launches_fail) return LAUNCH_FAILED;
    graph_launches++;
    int status = OK;
    for (int index = 0; index < graph->count; index++) status |= add(stream, graph->jobs[index]);
    return status;
}
