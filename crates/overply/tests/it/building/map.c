/* Prints a file through a shared mapping. With a second argument, its first byte is then replaced. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int count, char **words) {
    int file = open(words[1], count > 2 ? O_RDWR : O_RDONLY);
    off_t size = lseek(file, 0, SEEK_END);
    char *bytes = mmap(0, size, count > 2 ? PROT_READ | PROT_WRITE : PROT_READ, MAP_SHARED, file, 0);
    if (bytes == MAP_FAILED || write(1, bytes, size) < 0)
        return 1;
    if (count > 2)
        bytes[0] = words[2][0];
    return 0;
}
