# Targets: `server`, and `worker`. A worker keeps the torch that its base image brings, if it brings one.
ARG WORKER_BASE=python:3.11-slim-bookworm

FROM python:3.11-slim-bookworm AS wheel
COPY . /source
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheel /source

FROM python:3.11-slim-bookworm AS server
COPY --from=wheel /wheel /wheel
COPY constraints.txt /wheel/
RUN pip install --no-cache-dir --constraint /wheel/constraints.txt "$(echo /wheel/*.whl)[server,postgres]" \
    && useradd --create-home opboard
USER opboard
WORKDIR /home/opboard
EXPOSE 8000
CMD ["opboard", "serve", "--host", "0.0.0.0"]

FROM ${WORKER_BASE} AS worker
USER root
# Inductor compiles C++.
RUN apt-get update && apt-get install --yes --no-install-recommends g++ git && rm -rf /var/lib/apt/lists/*
# Arguments for a `pip install` of torch, where the base image has none.
ARG TORCH=""
RUN if [ -n "$TORCH" ]; then pip install --no-cache-dir $TORCH; fi
COPY --from=wheel /wheel /wheel
RUN pip install --no-cache-dir "$(echo /wheel/*.whl)[worker]" \
    && useradd --create-home opboard && install --directory --owner opboard /spool
USER opboard
WORKDIR /home/opboard
ENV OPBOARD_SPOOL=/spool
CMD ["opboard", "agent"]
