/** By default a drill of every pod that has a controller, through the volumes. */
export const orderOf = (fields = {}) => ({ through: "volumes", noApi: false, holdMs: 0, ignoredGuards: [], ...fields });
