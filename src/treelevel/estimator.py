"""scikit-learn's habits for settings, without depending on it."""

import inspect
from typing import Any, Self

from treelevel.errors import InputError


class Estimator:
    """A learner whose constructor only stores its arguments, each under its own name."""

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        return {name: p.default for name, p in inspect.signature(cls).parameters.items()}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments."""
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **params: Any) -> Self:
        """Change constructor arguments. They take effect at the next fit."""
        known = self._defaults()
        if unknown := sorted(set(params) - set(known)):
            raise InputError(
                f"{type(self).__name__} has no setting {unknown[0]!r}; it has {', '.join(known)}"
            )
        vars(self).update(params)
        return self

    def __getattr__(self, name: str) -> Any:
        # Reached only for attributes that are not set. Fitted ones end in an underscore.
        fitted = any(key.endswith("_") for key in vars(self))
        if name.endswith("_") and not name.startswith("_") and not fitted:
            raise AttributeError(f"this {type(self).__name__} is not fitted yet: call fit first")
        return object.__getattribute__(self, name)

    def __repr__(self) -> str:
        defaults = self._defaults()
        changed = (
            f"{name}={value!r}"
            for name, value in self.get_params().items()
            if repr(value) != repr(defaults[name])
        )
        return f"{type(self).__name__}({', '.join(changed)})"
