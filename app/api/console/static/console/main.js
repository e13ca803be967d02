/** Starts the console. */

import { connection } from "./core/api.js";
import { followSignOuts } from "./core/session.js";
import { h, mount } from "./core/view.js";
import { App } from "./shell/app.js";
import { askToSignIn } from "./shell/sign-in.js";
import { restoreTheme } from "./shell/theme.js";
import { ignoreSecondClicks } from "./ui/controls.js";

connection.askToSignIn = askToSignIn;
restoreTheme();
followSignOuts();
ignoreSecondClicks();
mount(document.body, h(App));
