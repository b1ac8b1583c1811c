# From the top of a clone, on any machine; the build needs no GPU:
#   docker build -f examples/Dockerfile --build-arg TARGET=opencv-cuda --build-arg CUDA_ARCH=8.6 -t opencv .
#   docker run --rm --gpus all opencv sh /opt/library/verify.sh --require-device

FROM python:3.12-slim-bookworm AS build
COPY . /sourcekiln
RUN pip install --no-cache-dir /sourcekiln
ARG TARGET=opencv-cuda
ARG CUDA_ARCH=7.5+PTX
# Docker refuses the sandbox. A work root at /kiln gives the same bytes without it.
ENV KILN_HOME=/var/cache/kiln KILN_SANDBOX=off KILN_WORK_ROOT=/kiln
WORKDIR /project
RUN --mount=type=cache,target=/var/cache/kiln,sharing=locked \
    kiln install smoke package "$TARGET" --cuda-arch "$CUDA_ARCH"
RUN mkdir -p /opt/library && tar -xzf dist/*.tar.gz -C /opt/library --strip-components=1

FROM debian:bookworm-slim
COPY --from=build /opt/library /opt/library
ENV CMAKE_PREFIX_PATH=/opt/library PATH=/opt/library/bin:$PATH NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN sh /opt/library/verify.sh
CMD ["sh", "/opt/library/verify.sh"]
