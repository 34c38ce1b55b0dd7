"""The program that test_loggers.py starts: a short run with the real clients of Comet and Weights & Biases, offline."""

import os
import sys
import warnings
from pathlib import Path

from lightning.pytorch.loggers import CometLogger, WandbLogger
from training import Model, callback, loader, trainer

HERE = str(Path.cwd())
# Even offline, both would report errors, and ask a cloud's metadata service about the machine.
QUIET = {
    "COMET_START_ONLINE": "false",  # Lightning's online=False would record nothing
    "COMET_ERROR_TRACKING_ENABLE": "false",
    "COMET_AUTO_LOG_ENV_DETAILS": "false",
    "COMET_AUTO_LOG_CO2": "false",
    "COMET_DISABLE_AUTO_LOGGING": "1",
    "COMET_DISABLE_ANNOUNCEMENT": "true",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_MODE": "offline",
    **dict.fromkeys(["HOME", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"], HERE),
}


def stay_on_this_machine(event, arguments):
    address = arguments[1] if event in ("socket.connect", "socket.sendto") else None
    address = arguments if event in ("socket.getaddrinfo", "socket.gethostbyname") else address
    if isinstance(address, tuple) and address[0] not in ("127.0.0.1", "::1", "localhost"):
        print(f"A client was about to reach {address[0]}.", file=sys.stderr, flush=True)
        os._exit(1)  # a client would swallow an exception


def main():
    os.environ.update(QUIET)
    sys.addaudithook(stay_on_this_machine)
    import comet_ml
    import wandb

    warnings.filterwarnings("error", "CGSMaskCallback")
    comet = CometLogger(prefix="fold1", offline_directory="comet", log_env_details=False, log_git_metadata=False)
    assert isinstance(comet.experiment, comet_ml.OfflineExperiment)
    settings = wandb.Settings(x_disable_stats=True, x_disable_meta=True, x_disable_machine_info=True, disable_git=True)
    weights_and_biases = WandbLogger(offline=True, prefix="fold1", settings=settings)
    trainer(HERE, callback(num_samples=1), logger=[comet, weights_and_biases]).fit(Model(), loader(), loader())
    comet.experiment.end()
    wandb.finish()


if __name__ == "__main__":
    main()
