# Needs POSTGRES_PASSWORD and OPBOARD_ADMIN_TOKEN, in the environment or in .env. See docs/install.md.
name: opboard

x-worker: &worker
  restart: unless-stopped
  init: true
  depends_on:
    server:
      condition: service_healthy
  environment:
    OPBOARD_SERVER: http://server:8000
    OPBOARD_TOKEN: ${OPBOARD_TOKEN:-${OPBOARD_ADMIN_TOKEN:-}}
    OPBOARD_PROJECT: ${OPBOARD_PROJECT:-core}
  volumes:
    - spool:/spool

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: opboard
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a long random secret}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that runs while the database is first made listens on its socket only.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=opboard]
      interval: 5s
      retries: 12

  server:
    build:
      context: .
      target: server
    restart: unless-stopped
    init: true
    depends_on:
      postgres:
        condition: service_healthy
    command: [opboard, serve, --host, 0.0.0.0]
    environment:
      OPBOARD_DATABASE: postgresql://opboard@postgres/opboard
      # Beside the URL, so that a password may hold any character.
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it to a long random secret}
      OPBOARD_ADMIN_TOKEN: ${OPBOARD_ADMIN_TOKEN:?set it to a long random secret}
      OPBOARD_PORT: "8000"
    ports:
      - 127.0.0.1:${OPBOARD_PORT:-8000}:8000
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import os, urllib.request; urllib.request.urlopen(f"http://127.0.0.1:{os.environ['OPBOARD_PORT']}/healthz")
      interval: 5s
      timeout: 5s
      retries: 12

  worker:
    <<: *worker
    build:
      context: .
      target: worker
      args:
        TORCH: ${CPU_TORCH:-torch==2.13.0}
    command: [opboard, agent, --name, compose, --backend, "eager:cpu", --backend, "inductor:cpu"]

  worker-cuda:
    <<: *worker
    profiles: [cuda]
    build:
      context: .
      target: worker
      args:
        TORCH: torch==2.13.0
    command: [opboard, agent, --name, compose, --backend, "eager:cuda", --backend, "inductor:cuda"]
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]

  worker-ascend:
    <<: *worker
    profiles: [ascend]
    build:
      context: .
      target: worker
      args:
        # A Debian or Ubuntu image of your own, with CANN, Python 3.11 or later, torch and torch_npu.
        WORKER_BASE: ${ASCEND_IMAGE:-ascend-pytorch:local}
    command: [opboard, agent, --name, compose, --backend, "eager:npu"]
    group_add: ["${ASCEND_GROUP_ID:-1000}"]
    devices: [/dev/davinci0, /dev/davinci_manager, /dev/devmm_svm, /dev/hisi_hdc]
    volumes:
      - spool:/spool
      - /usr/local/Ascend/driver:/usr/local/Ascend/driver:ro
      - /usr/local/dcmi:/usr/local/dcmi:ro
      - /etc/ascend_install.info:/etc/ascend_install.info:ro

volumes:
  database:
  spool:
