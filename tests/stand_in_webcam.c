/* A stand-in for a USB webcam at /dev/video90, loaded with LD_PRELOAD.
 *
 * It answers the V4L2 calls that FFmpeg makes. Like a real driver, it shares its buffers through mmap, and
 * picks its nearest mode without an error. Settings come from the environment:
 *   WEBCAM_FRAMES   a folder with one frame for each mode, named like YUYV-128x128 or MJPG-256x256
 *   WEBCAM_DAMAGED  every frame with a multiple of this number, counted from 0, is flagged as damaged
 *   WEBCAM_UNPLUG   the device disappears once, at this frame
 *   WEBCAM_RAW_ONLY it has no MJPEG
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/videodev2.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { BUFFERS = 8, BUFFER_BYTES = 1 << 20, SLOWEST_RATE = 5 };

static const struct mode {
    unsigned format, side, top_rate;
} modes[] = {
    {V4L2_PIX_FMT_YUYV, 128, 30},  {V4L2_PIX_FMT_YUYV, 256, 5},   {V4L2_PIX_FMT_MJPEG, 128, 60},
    {V4L2_PIX_FMT_MJPEG, 256, 30}, {V4L2_PIX_FMT_MJPEG, 512, 15},
};

static const struct mode *mode = modes;
static unsigned rate = 30, frames_sent;
static int device = -1;
static ino_t device_inode;
static atomic_bool is_queued[BUFFERS];

static unsigned setting(const char *name) { return getenv(name) ? atoi(getenv(name)) : 0; }

static int failure(int code) {
    errno = code;
    return -1;
}

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t permissions = va_arg(rest, mode_t);
    va_end(rest);
    if (strcmp(path, "/dev/video90") != 0) return syscall(SYS_openat, AT_FDCWD, path, flags, permissions);
    struct stat status;
    device = memfd_create("webcam", 0);
    if (ftruncate(device, BUFFERS * BUFFER_BYTES) || fstat(device, &status)) return -1;
    device_inode = status.st_ino;
    return device;
}

int open(const char *path, int flags, ...) __attribute__((alias("open64")));

static int set_format(struct v4l2_pix_format *wanted) {
    int is_mjpeg = wanted->pixelformat == V4L2_PIX_FMT_MJPEG && !setting("WEBCAM_RAW_ONLY");
    unsigned format = is_mjpeg ? V4L2_PIX_FMT_MJPEG : V4L2_PIX_FMT_YUYV;
    int least = 1 << 30;
    for (const struct mode *each = modes; each < modes + sizeof modes / sizeof *modes; each++) {
        int distance = abs((int)each->side - (int)wanted->width);
        if (each->format == format && distance < least) least = distance, mode = each;
    }
    rate = mode->top_rate;
    wanted->width = wanted->height = mode->side;
    wanted->pixelformat = format;
    wanted->field = V4L2_FIELD_NONE;
    return 0;
}

static int next_frame(struct v4l2_buffer *buffer) {
    unsigned number = frames_sent++, damaged = setting("WEBCAM_DAMAGED"), index = 0;
    if (number && number == setting("WEBCAM_UNPLUG")) return failure(ENODEV);
    usleep(1000000 / rate);
    while (!atomic_exchange(&is_queued[index], 0))
        if (++index == BUFFERS) return failure(EINVAL);

    static char frame[BUFFER_BYTES];
    char path[4096];
    snprintf(path, sizeof path, "%s/%.4s-%ux%u", getenv("WEBCAM_FRAMES"), (const char *)&mode->format,
             mode->side, mode->side);
    int file = open(path, O_RDONLY);
    ssize_t size = read(file, frame, sizeof frame);
    close(file);
    if (size < 0 || pwrite(device, frame, size, index * BUFFER_BYTES) != size) return failure(EIO);

    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    buffer->index = index;
    buffer->bytesused = size;
    buffer->flags = damaged && number % damaged == 0 ? V4L2_BUF_FLAG_ERROR : 0;
    buffer->timestamp = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
    return 0;
}

int ioctl(int descriptor, unsigned long request, void *argument) {
    struct stat status;
    if (descriptor != device || fstat(descriptor, &status) || status.st_ino != device_inode)
        return syscall(SYS_ioctl, descriptor, request, argument);

    struct v4l2_buffer *buffer = argument;
    struct v4l2_pix_format *format = &((struct v4l2_format *)argument)->fmt.pix;
    struct v4l2_captureparm *timing = &((struct v4l2_streamparm *)argument)->parm.capture;
    switch ((unsigned)request) {
    case VIDIOC_QUERYCAP:
        *(struct v4l2_capability *)argument =
            (struct v4l2_capability){.capabilities = V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_STREAMING};
        return 0;
    case VIDIOC_G_INPUT:
        *(int *)argument = 0;
        return 0;
    case VIDIOC_G_FMT:
        format->width = format->height = mode->side;
        format->pixelformat = mode->format;
        return 0;
    case VIDIOC_S_FMT:
        return set_format(format);
    case VIDIOC_S_PARM: /* it offers the multiples of its slowest rate */
        rate = timing->timeperframe.denominator / timing->timeperframe.numerator / SLOWEST_RATE * SLOWEST_RATE;
        rate = rate < SLOWEST_RATE ? SLOWEST_RATE : rate > mode->top_rate ? mode->top_rate : rate;
        /* fall through */
    case VIDIOC_G_PARM:
        timing->capability = V4L2_CAP_TIMEPERFRAME;
        timing->timeperframe = (struct v4l2_fract){1, rate};
        return 0;
    case VIDIOC_REQBUFS:
        ((struct v4l2_requestbuffers *)argument)->count = BUFFERS;
        return 0;
    case VIDIOC_QUERYBUF:
        buffer->length = BUFFER_BYTES;
        buffer->m.offset = buffer->index * BUFFER_BYTES;
        return 0;
    case VIDIOC_QBUF:
        is_queued[buffer->index] = 1;
        return 0;
    case VIDIOC_DQBUF:
        return next_frame(buffer);
    case VIDIOC_ENUMINPUT:
    case VIDIOC_STREAMON:
    case VIDIOC_STREAMOFF:
        return 0;
    default:
        return failure(ENOTTY);
    }
}
