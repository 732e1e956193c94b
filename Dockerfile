FROM python:3.13-slim AS build
COPY pyproject.toml requirements.lock README.md /source/
COPY app /source/app
COPY client /source/client
COPY migrations /source/migrations
RUN python -m venv /opt/leafpath \
    && /opt/leafpath/bin/pip install --no-cache-dir --constraint /source/requirements.lock '/source[onnx]'

FROM python:3.13-slim
RUN useradd --uid 10001 --create-home leafpath \
    && install --directory --owner leafpath --mode 700 /data /files /var/cache/leafpath
COPY --from=build /opt/leafpath /opt/leafpath
ENV PATH=/opt/leafpath/bin:$PATH \
    LEAFPATH_DATA_DIR=/data \
    NUMBA_CACHE_DIR=/var/cache/leafpath
USER 10001
WORKDIR /data

# The kernels are compiled for the CPU that builds the image. Another kind of CPU compiles its own at start.
RUN python -c "from app.cli.warm_up import compile_all; compile_all()"

VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=120s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/readyz')"]
# Run it with --stop-timeout 30, which an image can't set: requests get 20 s to finish, and Docker waits 10.
ENTRYPOINT ["leafpath"]
CMD ["serve", "--host", "0.0.0.0"]
