FROM python:3.11-slim-bookworm AS build
COPY . /src
RUN --mount=type=cache,target=/root/.cache/pip sh /src/deploy/install.sh /opt/herdstream

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/herdstream herdstream \
    && install --directory --owner herdstream --group herdstream --mode 700 /var/lib/herdstream
COPY --from=build /opt/herdstream /opt/herdstream
ENV PATH=/opt/herdstream/bin:$PATH
ENV HERDSTREAM_DATA=/var/lib/herdstream/data
ENV NUMBA_CACHE_DIR=/var/lib/herdstream/kernels
USER 10001:10001
WORKDIR /var/lib/herdstream
CMD ["herdstream", "--help"]
